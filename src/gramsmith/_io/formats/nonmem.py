"""NONMEM's .cov, .cor and .coi files: a table for each estimation step, each under a line "TABLE NO."."""

import re
from itertools import pairwise

from gramsmith._errors import InputError
from gramsmith._io import limits
from gramsmith._io.formats.handler import Handler
from gramsmith._io.labels import as_index
from gramsmith._io.options import quoted
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import Source
from gramsmith._io.table.cells import SEPARATOR, Numbers

_TITLE = "TABLE NO."
_SIGNATURE = re.compile(r"^ *+TABLE NO\.[^\n]*+\n\s*+NAME\b", re.MULTILINE)
_WORD = re.compile(r"(?:[^\s,(]|\([^\s()]*+\)?)++")  # FORMAT= may ask for commas, which OMEGA(2,1) has too
_BARE_EXPONENT = re.compile(r"(?<=\d)(?=[-+]\d{3}$)")  # Fortran drops the E to make room for a third digit
_KINDS = {".cov": "covariance", ".cor": "correlation"}


def _read(source: Source) -> MatrixFile:
    reading, lines = source.reading, source.lines
    starts = [k for k, (_, text) in enumerate(lines) if text.lstrip().startswith(_TITLE)] or [-1]
    spans = list(pairwise([*starts, len(lines)]))
    titles = [f"{quoted(lines[k][1].partition(':')[2].strip())} on line {lines[k][0]}" for k in starts]
    start, stop = spans[reading.choose_table(titles)]
    reading.note_skipped([number for number, _ in lines[: max(starts[0], 0)]], "tables")
    # Long rows are wrapped, so only the count of the words tells where one ends.
    words = [(number, word) for number, text in lines[start + 1 : stop] for word in _WORD.findall(text)]
    texts = [word for _, word in words]
    if texts[:1] != ["NAME"] or len(texts) < 2 or texts[1] not in texts[2:]:
        raise InputError(
            f"{reading.at(lines[max(start, 0)][0])}: no matrix follows. NONMEM writes them to .cov and .cor."
        )
    step = texts.index(texts[1], 2)
    names, n = texts[1:step], step - 1
    limits.require_dense(n, n, reading.name)
    for k, name in enumerate(names, 1):
        if texts[k * step : k * step + 1] != [name] or len(texts) < (k + 1) * step:
            line = words[min(k * step, len(words) - 1)][0]
            raise InputError(
                f"{reading.at(line)}: the row {quoted(name)} or the one above lacks some of its {n} values."
            )
    if len(texts) > step * step:
        reading.note(f"skipped what follows the values, from line {words[step * step][0]}.")
    cells = [word for k, word in enumerate(words[step : step * step]) if k % step]
    text = SEPARATOR.join(word if "E" in word else _BARE_EXPONENT.sub("E", word) for _, word in cells)
    values = (
        Numbers(reading).parse(text, n * n, lambda k: f"{reading.at(cells[k][0])}, under {names[k % n]}").reshape(n, n)
    )
    if n_fixed := int((~values.any(axis=1)).sum()):
        reading.note(f"{n_fixed} of the {n} parameters were not estimated, and NONMEM gives them rows of zeros.")
    if source.suffix == ".cor" and reading.options.diagonal is None:
        reading.note("NONMEM puts standard errors on the diagonal of its correlations.")
    found = MatrixFile(values, as_index(names), as_index(names), lines=[line for line, _ in words[step::step][:n]])
    found.kind = _KINDS.get(source.suffix)
    return found


NONMEM = Handler(resembles=lambda source: bool(_SIGNATURE.search(source.glance)), read=_read)
