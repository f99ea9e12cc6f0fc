"""What `gramsmith approximate` reads: the items, and the function that compares them."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gramsmith._errors import InputError
from gramsmith._inputs import check_choice, list_names
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.rows import find_delimiter, split_rows
from gramsmith._io.source import open_source, split_part, suffix_of, text_blocks
from gramsmith._io.streams import stream_rows

_KINDS = ("lines", "fasta", "json", "rows")
_KIND_OF_SUFFIX = {
    **dict.fromkeys((".fa", ".fasta", ".faa", ".fna", ".fas"), "fasta"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv", ".npy", ".npz", ".xlsx", ".parquet"), "rows"),
}

Entry = tuple[int, str | None, Any]  # the line, the label and the item


def read_items(path: str, options: ReadOptions, kind: str | None, column: str | None, id_column: str | None) -> Any:
    """The items as a list or an array, or as a dict or a DataFrame if they have labels."""
    if kind is not None:
        check_choice(kind, "--items-as", _KINDS)
    if column is None and id_column is not None:
        raise InputError("--id-column goes with --column. A table of numbers has its labels in its first column.")
    if column is not None and kind is not None:
        raise InputError("--column reads text from a table, so it does not go with --items-as. Leave one out.")
    kind = kind or _KIND_OF_SUFFIX.get(suffix_of(split_part(path)[0]))
    if column is None and kind == "rows":
        return _numeric_rows(path, options)
    with open_source(path) as source:
        reading = Reading(source.name, options, square=False)
        lines = [line for _, block in text_blocks(source, reading) for line in block]
    numbered = [(number, line) for number, line in enumerate(lines, (options.skip_rows or 0) + 1) if line.strip()]
    if not numbered:
        entries: list[Entry] = []
    elif column is not None:
        entries = list(_table_column(lines, reading, column, id_column))
    elif kind == "fasta" or (kind is None and numbered[0][1].startswith(">")):
        entries = _fasta(numbered, reading)
    elif kind == "json":
        entries = _json(lines, numbered, reading, by_line=suffix_of(path) in (".jsonl", ".ndjson"))
    else:
        entries = [(number, None, line.strip()) for number, line in numbered]
    return _collected(entries, reading)


def _collected(entries: list[Entry], reading: Reading) -> Any:
    if not entries:
        raise InputError(f"{reading.name} holds no items.")
    if entries[0][1] is None:
        return [item for _, _, item in entries]
    labelled: dict[str | None, Any] = {}
    for line, label, item in entries:
        if not label or label in labelled:
            cause = f"the label {quoted(label)} is used twice" if label else "the item has no label"
            raise InputError(f"{reading.at(line)}: {cause}. Give each item its own.")
        labelled[label] = item
    return labelled


def _numeric_rows(path: str, options: ReadOptions) -> Any:
    try:
        batches = list(stream_rows(path, options))
    except InputError as error:
        if suffix_of(path) not in (".csv", ".tsv") or not os.path.isfile(path):
            raise
        raise InputError(f"{error} If the items are text, name their column with --column.") from error
    if not batches:
        raise InputError(f"{path} holds no items.")
    rows = np.concatenate([batch.values for batch in batches])
    labels = [label for batch in batches for label in batch.labels or ()]
    if not labels:
        return rows
    index = pd.Index(labels)
    if not index.is_unique:
        raise InputError(
            f"The first column of {path} repeats {list_names(index[index.duplicated()].unique())}, so it cannot label "
            "the items. If the items are text, name their column with --column."
        )
    return pd.DataFrame(rows, index=index)


def _table_column(lines: list[str], reading: Reading, column: str, id_column: str | None) -> Iterator[Entry]:
    first = (reading.options.skip_rows or 0) + 1
    top = next((line for line in lines if line.strip() and not line.startswith("# ")), "")
    # Items such as SMILES and sentences are full of punctuation, so the header alone tells the delimiter.
    delimiter = (
        find_delimiter([top], reading)
        if top.strip().casefold() != column.casefold() or reading.options.delimiter
        else "\t"
    )
    rows = [row for row in split_rows((first, lines), delimiter, reading) if row.filled]
    if not rows:
        return
    header = rows[0].cells()
    place = _column_of(column, header, reading)
    label_place = None if id_column is None else _column_of(id_column, header, reading)
    for row in rows[1:]:
        cells = row.cells()
        if len(cells) > rows[0].width:
            raise InputError(
                f"{reading.at(row.line)} has {len(cells)} cells and the header has {len(header)}. "
                "Quote the cells that hold the delimiter."
            )
        cells += [""] * len(header)
        if not cells[place]:
            raise InputError(f"{reading.at(row.line)} has nothing in the column {column!r}. Fill it in or remove it.")
        yield row.line, None if label_place is None else cells[label_place], cells[place]


def _column_of(name: str, header: list[str], reading: Reading) -> int:
    places = [k for k, cell in enumerate(header) if cell == name]
    places = places or [k for k, cell in enumerate(header) if cell.casefold() == name.casefold()]
    if len(places) != 1:
        raise InputError(
            f"{reading.name} has {'several columns' if places else 'no column'} called {name!r}. Its header reads "
            f"{list_names(header)}. If the header is on a later line, pass --skip-rows."
        )
    return places[0]


def _fasta(numbered: list[tuple[int, str]], reading: Reading) -> list[Entry]:
    records: list[tuple[int, str, list[str]]] = []
    for number, line in numbered:
        if line.startswith(">"):
            records.append((number, "".join(line[1:].split()[:1]), []))
        elif line.startswith(";"):
            continue
        elif records:
            records[-1][2].extend(line.split())
        else:
            raise InputError(f"{reading.at(number)} comes before any FASTA header (>name). Try --items-as lines.")
    for number, name, parts in records:
        if not parts:
            raise InputError(f"{reading.at(number)}: the record {quoted(name)} has no sequence. Remove it.")
    return [(number, name, "".join(parts)) for number, name, parts in records]


def _json(lines: list[str], numbered: list[tuple[int, str]], reading: Reading, *, by_line: bool) -> list[Entry]:
    def parsed(text: str, first_line: int) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            line = first_line + getattr(error, "lineno", 1) - 1
            raise InputError(f"{reading.at(line)} is not valid JSON: {getattr(error, 'msg', error)}.") from error

    if by_line:
        return [(number, None, parsed(line, number)) for number, line in numbered]
    whole = parsed("\n".join(lines), (reading.options.skip_rows or 0) + 1)
    if isinstance(whole, dict):
        return [(1, label, item) for label, item in whole.items()]
    if not isinstance(whole, list):
        raise InputError(f"{reading.name} must hold a JSON list of items, or an object that maps labels to items.")
    return [(1, None, item) for item in whole]


@contextmanager
def imported_kernel(reference: str, *, by_value: bool) -> Iterator[Any]:
    """The function that "module:function" or "file.py:function" names. The module's folder is on the path meanwhile.

    With `by_value`, a module from that folder travels inside the kernel's pickle, to workers that do not have it.
    """
    import cloudpickle

    location, _, name = reference.rpartition(":")
    if not location or not name:
        raise InputError(f"--kernel must be module:function or file.py:function, not {reference!r}.")
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise InputError(f"Cannot read the kernel's file {location}: there is no such file.")
    folder = Path(location).resolve().parent if is_file else Path.cwd().resolve()
    sys.path.insert(0, str(folder))
    try:
        try:
            module = import_module(Path(location).resolve().stem if is_file else location)
        except Exception as error:
            raise InputError(f"Cannot import {location} for --kernel: {type(error).__name__}: {error}.") from error
        home = Path(getattr(module, "__file__", None) or os.devnull).resolve()
        if is_file and home != Path(location).resolve():
            raise InputError(f"{location} has the name of another module, {module.__name__}. Rename the file.")
        kernel: Any = module
        for part in name.split("."):
            kernel = getattr(kernel, part, None)
        if not callable(kernel):
            own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
            raise InputError(f"{location} has no function {name!r}. It defines {list_names(own) or 'none'}.")
        travels = by_value and home.parent == folder
        if travels:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield kernel
        finally:
            if travels:
                cloudpickle.unregister_pickle_by_value(module)
    finally:
        sys.path.remove(str(folder))
