"""The family and individual ids of genetics tools, in lists of pairs and in the id file beside a matrix.

An object's label is its individual id. Its family travels in the matrix's `attrs`, as one text, which pandas copies
cheaply, so that a writer can give it back to the tool.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import IO

from gramsmith._errors import InputError, in_words, warn
from gramsmith._io.labels import as_index, require_distinct
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.outgoing import Outgoing
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.sinks import open_sink
from gramsmith._io.source import STANDARD_STREAM, open_source, unpacked_name
from gramsmith._io.table.cells import SEPARATOR
from gramsmith._io.table.grid import gather_rows
from gramsmith._io.table.id_codes import labels_of, on_one_axis
from gramsmith._io.table.pair_columns import PairColumns, Sample
from gramsmith._io.table.rows import Row
from gramsmith._storage import is_stream
from gramsmith._types import Index, PathLike

_SAMPLES = "plink_samples"  # a line for each object: label, family, individual
_NO_FAMILY = "0"  # as PLINK 2 writes it


def beside(path: PathLike, ending: str) -> str:
    """The name of a matrix's further file: a.rel, a.rel.gz and a.rel.bin all have a.rel.id."""
    name = os.path.expanduser(unpacked_name(os.fsdecode(path)))
    return (name[:-4] if name.lower().endswith(".bin") else name) + ending


def _attrs(labels: Index, families: Sequence[str], individuals: Sequence[str]) -> dict[str, str]:
    return {_SAMPLES: "\n".join(map("\t".join, zip(labels, families, individuals, strict=True)))}


def known_samples(attrs: dict[str, str]) -> dict[str, list[str]]:
    """The family and individual id of each label, in the order of the file that was read."""
    rows = [line.split("\t") for line in attrs.get(_SAMPLES, "").split("\n")]
    return {row[0]: row[1:] for row in rows if len(row) == 3}


class IdFile:
    """The ids beside the matrix that is being read. Without a header its columns are family and individual."""

    def __init__(self, reading: Reading, path: str | None = None) -> None:
        self._reading, self.path = reading, path or beside(reading.name, ".id")
        self.labels: Index | None = None
        self.attrs: dict[str, str] = {}
        if not os.path.isfile(self.path):
            return
        own = Reading(self.path, ReadOptions(encoding=reading.options.encoding), notes=reading.notes)
        with open_source(self.path, own, live=False) as source:
            batches = (
                [Row(k, SEPARATOR.join(line.split())) for k, line in enumerate(lines, first) if line.strip()]
                for first, lines in source.blocks()
            )
            rows = gather_rows(batches, own)
        header = rows.pop(0).cells() if rows and rows[0].head in ("#FID", "#IID") else []
        if not rows:
            raise InputError(f"{self.path} lists no ids. Restore it, or remove it to read the matrix without labels.")
        width = len(header) or min(rows[0].width, 2)
        if odd := next((row for row in rows if row.width < width), None):
            raise InputError(f"{own.at(odd.line)} lacks an id. Each line needs {width}.")
        ids = [row.cells(width) for row in rows]
        individual = int(width > 1 and header[:1] != ["#IID"])
        # A source id comes last in PLINK 2's files, and only tells apart samples of one individual.
        self.labels = as_index(labels_of([[*row[:individual], *row[individual + 1 :], row[individual]] for row in ids]))
        require_distinct(self.labels, [row.line for row in rows], "sample", own)
        families = [row[0] if individual else _NO_FAMILY for row in ids]
        self.attrs = _attrs(self.labels, families, [row[individual] for row in ids])

    def mismatch(self, found: str) -> InputError:
        assert self.labels is not None
        return InputError(
            f"{self._reading.name} {found}, which does not fit the {len(self.labels):,} ids in {self.path}. "
            "It is cut short, or the two come from different runs."
        )

    def label(self, found: MatrixFile) -> MatrixFile:
        if self.labels is None:
            name = os.path.basename(self.path) if os.path.exists(self._reading.name) else "id file"
            self._reading.note(f"there is no {name} beside it, so the objects have no labels.")
        return replace(found, rows=self.labels, columns=self.labels, attrs=self.attrs | found.attrs)


def sample_pairs(
    sample: Sample, default: int, diagonals: dict[str, float], *, swap: bool = False
) -> PairColumns | None:
    """The columns of a table with a line for each pair of samples. `diagonals` has each for a sample itself."""

    def twins(*stems: str) -> tuple[int, int] | None:
        first, second = (sample.position(*(f"{stem}{side}" for stem in stems)) for side in "12")
        if first is None or second is None:  # within a family, KING names it once
            return None if stems != ("fid",) or (both := sample.position("fid")) is None else (both, both)
        return (second, first) if swap else (first, second)

    if (ids := twins("iid", "id")) is None or sorted(sample.chosen_ids() or ids) != sorted(ids):
        return None
    value = default if (chosen := sample.chosen_value(ids)) is None else chosen
    if chosen is None:
        sample.reading.note(f"read the column {sample.names[value]}.")
    families = twins("fid")

    def finish(table: PairTable) -> PairTable:
        table, parts = on_one_axis(table)
        attrs = _attrs(table.rows, [own[0] if families else _NO_FAMILY for own in parts], [own[-1] for own in parts])
        diagonal = next((own for name, own in diagonals.items() if sample.position(name) == value), None)
        return replace(table, diagonal=diagonal, kind="kernel" if diagonal else None, attrs=attrs)

    qualifiers = tuple(filter(None, (families, twins("sid"))))
    return replace(sample.pair_columns(ids, value), qualifiers=qualifiers, finish=finish)


def _id_lines(labels: list[str], attrs: dict[str, str], lacking: list[str]) -> str:
    known, spelled = known_samples(attrs), ["_".join(label.split()) for label in labels]
    ids = [known.get(label) or [name, name] for label, name in zip(labels, spelled, strict=True)]
    if len(set(map(tuple, ids))) < len(ids):  # samples of one individual, which only their labels tell apart
        ids = [[family, name] for (family, _), name in zip(ids, spelled, strict=True)]
    lines = ["\t".join(map("_".join, map(str.split, own))) + "\n" for own in ids]
    if changed := next((label for label, name in zip(labels, spelled, strict=True) if label != name), None):
        if len(set(lines)) < len(lines):
            raise InputError(f"An id file cannot hold the spaces in labels such as {quoted(changed)}. Rename them.")
        warn(f"An id file cannot hold spaces, so labels such as {quoted(changed)} are written with underscores.")
    if not known.keys() >= set(labels):
        lacking = ["family ids (each id stands for its family too)", *lacking]
    if lacking:
        warn(
            f"The matrix came without {in_words(lacking, 'or')}. They are kept from a PLINK or GCTA file by commands, "
            "and by write_matrix if it gets what read_matrix returned as `original`."
        )
    return "".join(lines)


def attrs_at(path: PathLike, matrix: Outgoing) -> dict[str, str]:
    """For a matrix that came without its families: those of the file that it replaces, if that has the same objects."""
    if known_samples(matrix.attrs) or matrix.rows is None:
        return {}
    with suppress(InputError):
        ids = IdFile(Reading(os.fsdecode(path), ReadOptions()))
        if ids.labels is not None and list(ids.labels) == matrix.rows:
            return ids.attrs
    return {}


def write_with_ids(
    path: PathLike, matrix: Outgoing, writers: dict[str, Callable[[IO[bytes]], object]], lacking: Sequence[str] = ()
) -> None:
    """Write a matrix under "", and its further files under their endings. None appears before all are complete."""
    labels = matrix.object_names("This format")
    if os.fsdecode(path) == STANDARD_STREAM or is_stream(path):
        warn("The format keeps its ids in a further file, which cannot go down a stream. Name a file to keep them.")
        writers = {"": writers[""]}
    else:
        ids = _id_lines(labels, matrix.attrs | attrs_at(path, matrix), list(lacking)).encode()
        writers = writers | {".id": lambda file: file.write(ids)}
    with ExitStack() as stack:
        for ending, write in writers.items():
            write(file := stack.enter_context(open_sink(beside(path, ending) if ending else path)))
            file.flush()
