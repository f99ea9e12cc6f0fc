"""MEGA's distance files: commands after "!", each taxon after "#", then one triangle without its diagonal."""

import re

from gramsmith._errors import InputError
from gramsmith._io.formats.handler import Handler
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import Source
from gramsmith._io.table.distances import count_error, listed_entries, read_distances, without_comments

_COMMAND = re.compile(r"!([^;]*+);?|^[ \t]*+title[: ].*", re.IGNORECASE | re.MULTILINE)  # old files have a bare title
_SETTING = re.compile(r"\b(\w++)\s*+=\s*+(\S++)")
_TAXON = re.compile(r"#([^\n#{]*+)(?:\{[^}\n]*+\}?)?")  # its group may follow in braces
_UNKNOWN = ("?", "n/c")


def _read(source: Source) -> MatrixFile:
    reading, text = source.reading, "\n".join(text for _, text in source.lines)
    text = without_comments(re.sub(r"(?i)^\s*+#mega", "", text), reading, quotes=False)
    formats = [command for command in map(str.lower, _COMMAND.findall(text)) if command.startswith("format")]
    settings, text = dict(_SETTING.findall(" ".join(formats))), _COMMAND.sub("", text)
    taxa, cells = [name.strip().removesuffix("_") for name in _TAXON.findall(text)], _TAXON.sub("", text).split()
    is_sequence = not cells or all(cell.replace("-", "").isalpha() for cell in cells[:3])
    if not settings.get("datatype", "dna" if is_sequence else "distance").startswith("dist"):
        raise InputError(
            f"{reading.name} is a MEGA file of sequences. Compute their pairwise distances in MEGA, and export those."
        )
    if not (n := len(taxa)) or settings.get("ntaxa", str(n)) != str(n):
        raise InputError(f"{reading.name} names {n:,} taxa, which is not all of them. Give each a line #name.")
    if len(cells) != n * (n - 1) // 2:
        raise count_error(len(cells), n * (n - 1) // 2, n, reading)
    listed = listed_entries(
        n, "upper" if settings.get("dataformat", "").startswith("upper") else "lower", False, reading
    )
    unknown = (*_UNKNOWN, settings.get("missing"))
    return read_distances(["" if cell.lower() in unknown else cell for cell in cells], listed, taxa, reading)


MEGA = Handler(claims=lambda source: source.sample[0].lower().split()[0] == "#mega", read=_read)
