"""The DISTANCES block of a NEXUS file (Maddison, Swofford and Maddison 1997), as PAUP*, SplitsTree and R write it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from gramsmith._errors import InputError
from gramsmith._inputs import list_names
from gramsmith._io.formats.handler import Handler
from gramsmith._io.options import Reading, quoted
from gramsmith._io.records import MatrixFile
from gramsmith._io.source import Source
from gramsmith._io.table.cells import is_integer
from gramsmith._io.table.distances import count_error, listed_entries, read_distances, without_comments

_COMMAND = re.compile(r"\s*+(\w*+)((?:[^;']++|'[^']*+')*+);?")
_WORD = re.compile(r"(?:'[^']*+')++|[^\s']++")
_SETTING = re.compile(r"(\w++)(?:\s*+=\s*+(\S++))?")


@dataclass
class _Block:
    name: str
    taxa: list[str]  # those of the last TAXA block, unless it has its own
    settings: dict[str, str] = field(default_factory=dict)  # of DIMENSIONS and FORMAT
    matrix: str = ""

    def says(self, name: str, default: bool) -> bool:
        if f"no{name}" in self.settings:
            return False
        return self.settings[name] not in ("no", "false") if name in self.settings else default


def _unquoted(word: str) -> str:
    return word[1:-1].replace("''", "'") if word.startswith("'") else word


def _blocks(text: str) -> Iterator[_Block]:
    block, taxa = _Block("", []), list[str]()
    for match in _COMMAND.finditer(text):
        command, rest = match[1].lower(), match[2]
        if command == "begin":
            yield (block := _Block(rest.strip().upper(), taxa))
        elif command == "taxlabels":
            block.taxa = list(map(_unquoted, _WORD.findall(rest)))
            taxa = block.taxa if block.name == "TAXA" else taxa
        elif command in ("dimensions", "format"):
            block.settings |= dict(_SETTING.findall(rest.lower()))
        elif command == "matrix":
            block.matrix = rest


def _interleaved(matrix: str) -> list[str]:
    """Each line goes on with the row that it names."""
    rows: dict[str, list[str]] = {}
    for words in filter(None, map(_WORD.findall, matrix.split("\n"))):
        rows.setdefault(words[0], words[:1]).extend(words[1:])
    return [word for row in rows.values() for word in row]


def _size(block: _Block, reading: Reading) -> int:
    declared = block.settings.get("ntax", str(len(block.taxa)))
    if not is_integer(declared) or len(declared) > 9 or not int(declared):
        raise InputError(f"{reading.name} does not say how many taxa it has. Add DIMENSIONS NTAX=N; to its block.")
    return int(declared)


def _read(source: Source) -> MatrixFile:
    reading, text = source.reading, "\n".join(text for _, text in source.lines)
    blocks = list(_blocks(without_comments(re.sub(r"(?i)^\s*+#nexus", "", text), reading, quotes=True)))
    if not (tables := [block for block in blocks if block.name == "DISTANCES"]):
        held = f", only {list_names(list(dict.fromkeys(block.name[:40] for block in blocks)))}" if blocks else ""
        raise InputError(
            f"{reading.name} is a NEXUS file without a DISTANCES block{held}. Compute the distances first, as with "
            "dist.dna or cophenetic in R's ape, and save them with write.csv(as.matrix(d))."
        )
    block = tables[reading.choose_table([f"DISTANCES block {k + 1}" for k in range(len(tables))])]
    n, triangle, is_labelled = (
        _size(block, reading),
        block.settings.get("triangle", "lower"),
        block.says("labels", True),
    )
    if triangle not in ("lower", "upper", "both"):
        raise InputError(f"{reading.name} has TRIANGLE={quoted(triangle)}, and NEXUS knows LOWER, UPPER and BOTH.")
    if block.says("interleave", False) and not is_labelled:
        raise InputError(f"{reading.name} is interleaved and has no labels, so its rows cannot be told apart.")
    words = _interleaved(block.matrix) if block.says("interleave", False) else _WORD.findall(block.matrix)
    has_diagonal = block.says("diagonal", True)
    expected = n * (n - 1) // (1 if triangle == "both" else 2) + n * has_diagonal
    if len(words) != expected + n * is_labelled:
        raise count_error(max(len(words) - n * is_labelled, 0), expected, n, reading)
    listed, taxa = listed_entries(n, triangle, has_diagonal, reading), block.taxa
    if is_labelled:
        starts = [0, *accumulate((listed.sum(axis=1) + 1).tolist())]
        taxa = [_unquoted(words[start]) for start in starts[:-1]]
        words = [word for k in range(n) for word in words[starts[k] + 1 : starts[k + 1]]]
    elif len(taxa) != n:
        raise InputError(f"{reading.name} names {len(taxa):,} taxa for {n:,} rows. List them all under TAXLABELS.")
    missing = block.settings.get("missing", "?")
    return read_distances(["" if word.lower() == missing else word for word in words], listed, taxa, reading)


NEXUS = Handler(claims=lambda source: source.sample[0].lstrip()[:6].lower() == "#nexus", read=_read)
