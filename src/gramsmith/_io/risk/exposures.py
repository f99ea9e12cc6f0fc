"""A portfolio: a line for each position, with its label and its exposure."""

from collections import Counter
from collections.abc import Hashable

from gramsmith._errors import InputError, in_words
from gramsmith._inputs import list_names
from gramsmith._io.labels import TOTAL
from gramsmith._io.options import ReadOptions, quoted
from gramsmith._io.risk.lines import Names, cell_at, columns_headed, header_and_body, named, numbers_in, read_lines

_OF_EXPOSURE = frozenset({"exposure", "exposures"})


def read_exposures(path: str, options: ReadOptions, labels: Names) -> tuple[dict[Hashable, float], list[str]] | None:
    """Each label's exposure, and notes. None if no column lists labels beside another, as in a plain row of numbers."""
    lines, numbers, reading = read_lines(path, options, labels)
    hits = Counter(k for _, cells in lines if len(cells) > 1 for k, cell in enumerate(cells) if cell in labels)
    if not hits or (len(hits) > 1 and max(hits.values()) == 1):
        return None
    own = max(sorted(hits), key=hits.__getitem__)
    is_data = [
        cell_at(cells, own) in labels
        or (cell_at(cells, own) != "" and any(map(numbers.is_number, cells[:own] + cells[own + 1 :])))
        for _, cells in lines
    ]
    header, body = header_and_body(lines, is_data, reading)
    others = [k for k in range(max(len(cells) for _, cells in body)) if k != own]
    numeric = [k for k in others if any(numbers.is_number(cell_at(cells, k)) for _, cells in body)]
    if len(chosen := columns_headed(header, _OF_EXPOSURE) or numeric) != 1:
        raise InputError(f"{reading.name} has {len(chosen)} columns of numbers. Head the right one 'exposure'.")
    if ignored := [str(k + 1) for k in others if k not in chosen]:
        reading.note(f"ignored column {in_words(ignored)}.")
    exposures: dict[Hashable, float] = {}
    for (number, cells), value in zip(body, numbers_in(body, chosen[0], numbers, reading).tolist(), strict=True):
        if (name := cell_at(cells, own)) not in labels and TOTAL.fullmatch(name):
            reading.note(f"left out {reading.line_word} {number}, {quoted(name)}.")
        elif (label := named(name, labels, reading.at(number))) in exposures:
            raise InputError(f"{reading.at(number)} repeats {quoted(name)}. Give each label one line, with its sum.")
        else:
            exposures[label] = value
    if absent := [name for name, label in labels.items() if label not in exposures]:
        reading.note(f"took the exposure of {list_names(absent)} as 0, since it is not listed.")
    return exposures, reading.notes
