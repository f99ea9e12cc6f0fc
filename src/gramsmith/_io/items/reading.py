"""Read the items of a file, whichever way it holds them."""

import os
from typing import TypeAlias

from gramsmith._errors import InputError, warn
from gramsmith._inputs import check_choice, features_with_labels
from gramsmith._inputs.labels import require_unique
from gramsmith._io.detection import opened
from gramsmith._io.formats.registry import BY_NAME
from gramsmith._io.items.observations import joined
from gramsmith._io.items.streams import as_table, batches_of
from gramsmith._io.items.text import Entry, fasta_records, json_values, table_column
from gramsmith._io.options import Reading, ReadOptions, quoted
from gramsmith._io.source import Source, split_part, suffix_of
from gramsmith._io.text import Block, numbered
from gramsmith._memory import require_memory
from gramsmith._types import Array, DataFrame

_BYTES_PER_ITEM = 200  # a string, its entry and its line number
_KINDS = ("lines", "fasta", "json", "rows")
_KIND_OF_SUFFIX = {
    **dict.fromkeys((".fa", ".fasta", ".faa", ".fna", ".fas"), "fasta"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "rows"),
    **{format.written_as[0]: "rows" for format in BY_NAME.values() if format.binary and format.written_as},
}

Items: TypeAlias = list[object] | dict[str | None, object] | Array | DataFrame


def read_items(path: str, options: ReadOptions, kind: str | None, column: str | None, id_column: str | None) -> Items:
    """The items as a list or an array, or as a dict or a DataFrame if they have labels. Notes come as warnings."""
    if kind is not None:
        check_choice(kind, "--items-as", _KINDS)
    if column is None and id_column is not None:
        raise InputError("--id-column goes with --column. A table of numbers has its labels in its first column.")
    if column is not None and kind is not None:
        raise InputError("--column reads text from a table, so it does not go with --items-as. Leave one out.")
    kind = kind or _KIND_OF_SUFFIX.get(suffix_of(str(split_part(path)[0])))
    if column is None and kind == "rows":
        return _numeric_rows(path, options)
    with opened(path, options, square=False) as source:
        reading, text = source.reading, _all_text(source)
    if not source.sample:
        entries: list[Entry] = []
    elif column is not None:
        entries = list(table_column(text, reading, column, id_column))
    elif kind == "fasta" or (kind is None and source.sample[0].startswith(">")):
        entries = fasta_records(text, reading)
    elif kind == "json":
        entries = json_values(text, reading, by_line=source.suffix in (".jsonl", ".ndjson"))
    else:
        entries = [(number, None, line.strip()) for number, line in numbered(text)]
    for note in reading.notes:
        warn(note)
    return _collected(entries, reading)


def _all_text(source: Source) -> Block:
    whole, size = list[str](), 0
    for _, lines in source.blocks():
        whole += lines
        size += sum(map(len, lines))
        require_memory(2 * size + _BYTES_PER_ITEM * len(whole), f"Reading {source.reading.name}", "Take a sample.")
    return source.opening[0], whole


def _collected(entries: list[Entry], reading: Reading) -> Items:
    if not entries:
        raise InputError(f"{reading.name} holds no items.")
    if entries[0][1] is None:
        return [item for _, _, item in entries]
    labelled: dict[str | None, object] = {}
    for line, label, item in entries:
        if not label or label in labelled:
            cause = f"the label {quoted(label)} is used twice" if label else "the item has no label"
            raise InputError(f"{reading.at(line)}: {cause}. Give each item its own.")
        labelled[label] = item
    return labelled


def _numeric_rows(path: str, options: ReadOptions) -> Array | DataFrame:
    try:
        with opened(path, as_table(options), square=False) as source:
            found = joined(list(batches_of(source, ())), source.reading)
        if texts := source.reading.text_columns:
            raise InputError(f"{path}: column {texts[0]} holds text, and only the first may, for the labels.")
        if found.rows is not None:
            require_unique(found.rows, f"The labels in the first column of {path}")
    except InputError as error:
        if suffix_of(path) not in (".csv", ".tsv") or not os.path.isfile(path):
            raise
        raise InputError(f"{error} If the items are text, name their column with --column.") from error
    for note in found.notes:
        warn(note)
    return features_with_labels(found.values, found.rows)
