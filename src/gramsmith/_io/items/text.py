"""Items in text: FASTA records, JSON values, and one column of a table."""

import json
import re
from collections.abc import Iterator

from gramsmith._errors import InputError
from gramsmith._inputs import list_names
from gramsmith._io.options import Reading, quoted
from gramsmith._io.source import SAMPLE_LINES
from gramsmith._io.table.rows import find_delimiter, split_rows
from gramsmith._io.text import Block, numbered

Entry = tuple[int, str | None, object]  # the line, the label and the item


def _from_header(text: Block, column: str, reading: Reading) -> Block:
    """Without the titles above the first line that has a cell of this name."""
    if reading.options.skip_rows is not None:
        return text
    (first, lines), marks = text, re.escape(reading.options.delimiter or ",;|\t")
    top = numbered((first, lines[:SAMPLE_LINES]))
    for edges in (marks, marks + " "):
        cell = re.compile(f'(^|[{edges}]) ?"?{re.escape(column)}"? ?($|[{edges}])', re.IGNORECASE)
        if (header := next((number for number, line in top if cell.search(line)), None)) is not None:
            reading.note_skipped([number for number, line in top if number < header and line[:2] != "# "], "header")
            return header, lines[header - first :]
    return text


def table_column(text: Block, reading: Reading, column: str, id_column: str | None) -> Iterator[Entry]:
    text = _from_header(text, column, reading)
    top = next((line for line in text[1] if line.strip() and not line.startswith("# ")), "")
    # Items such as SMILES and sentences are full of punctuation, so the header alone tells the delimiter.
    is_alone = top.strip().casefold() == column.casefold() and not reading.options.delimiter
    delimiter = "\t" if is_alone else find_delimiter([top], reading)
    rows = [row for row in split_rows(text, delimiter, reading) if row.filled]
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
            f"{list_names(header)}."
        )
    return places[0]


def fasta_records(text: Block, reading: Reading) -> list[Entry]:
    records: list[tuple[int, str, list[str]]] = []
    for number, line in numbered(text):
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


def json_values(text: Block, reading: Reading, *, by_line: bool) -> list[Entry]:
    def parsed(content: str, first_line: int) -> object:
        try:
            return json.loads(content)
        except (ValueError, RecursionError) as error:
            line = first_line + getattr(error, "lineno", 1) - 1
            raise InputError(f"{reading.at(line)} is not valid JSON: {getattr(error, 'msg', error)}.") from error

    if by_line:
        return [(number, None, parsed(line, number)) for number, line in numbered(text)]
    whole = parsed("\n".join(text[1]), text[0])
    if isinstance(whole, dict):
        return [(1, label, item) for label, item in whole.items()]
    if not isinstance(whole, list):
        raise InputError(f"{reading.name} must hold a JSON list of items, or an object that maps labels to items.")
    return [(1, None, item) for item in whole]
