"""Cells as people write them: numbers in any common spelling, and the markers for unknown."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io.options import NeedsOption, Reading, quoted
from gramsmith._types import Array, DataFrame

SEPARATOR = "\x01"  # joins the cells of a row, whatever the file used; decoding removes it from the text
_UNKNOWN = ("", "NA", "N/A", "#N/A", "NaN", "-NaN", "<NA>", "NULL", "None", "?", ".", "-", "--", "---")
_UNKNOWN_FOLDED = frozenset(marker.lower() for marker in _UNKNOWN)
_WORDS = {
    "true": "1",
    "false": "0",
    "inf": "inf",
    "+inf": "inf",
    "-inf": "-inf",
    "infinity": "inf",
    "-infinity": "-inf",
}
_DASHES = "\u2212\u2010\u2011\u2012\u2013\u2014\u2015\uff0d"
_PLAIN = str.maketrans(
    dict.fromkeys(_DASHES, "-")
    | dict.fromkeys("\xa0\u2009\u202f", " ")
    | {"\uff0e": ".", "\uff0c": ",", "\uff05": "%", "\uff0b": "+", "\u2019": "'", "\u200b": "", "\u221e": "inf"}
)
_NUMBER = re.compile(
    r"""(?P<sign>[-+]?)
    (?: (?P<grouped>[1-9]\d{0,2} (?P<group>[., '])\d{3} (?:(?P=group)\d{3})*) (?:(?!(?P=group))[.,](?P<tail>\d+))?
      | (?P<plain>\d++\.?\d*+ | \d*+[.,]\d++) (?:(?:e|(?<=\d)d(?=[-+]))(?P<exponent>[-+]?\d{1,4}))? )
    (?P<percent>\ ?%)? \**  # stars mark significance in printed tables""",
    re.VERBOSE,
)
# A mark that cannot be grouping thousands: not three digits after it, or not one to three (but no lone 0) before it.
_SURELY_DECIMAL = r"M(?:(?!\d{3}(?![\deE]))|(?<![\d]M)|(?<=(?<!\d)0M)|(?<=\d{4}M)|(?<=O\d{3}M))\d"
_DECIMAL_COMMA = re.compile(_SURELY_DECIMAL.replace("M", ",").replace("O", r"\."))
_DECIMAL_POINT = re.compile(_SURELY_DECIMAL.replace("M", r"\.").replace("O", ","))
_MARKED = re.compile(
    rf"([-{_DASHES}]?) ?(\d*+[.,]\d*+|\d++(?=[^a-z]*+$)) ?"
    r"(?:[*+\u2020\u2021\u2217, ]|\[[a-z,]++\]|\^|[a-d]\b|n\.?s\.?)*+"
)
_BOTH_MARKS = re.compile(r"\.\d{3},\d")
# Below this many cells, Python is done before pandas has started.
_BULK_CELLS = 2_000
_LONGEST = 10_000  # a longer cell is text at a glance
_Wording = Callable[[int], str]  # part of a message about the cell at a position


def _folded(cell: str) -> str:
    return (cell if cell.isascii() else cell.translate(_PLAIN)).strip().lower()


def is_integer(cell: str) -> bool:
    return cell.isascii() and cell.isdigit()


def is_padded(cell: str) -> bool:
    """Whether a cell is a code such as 007, which nobody writes for a value."""
    return len(cell) > 1 and cell[0] == "0" and is_integer(cell)


def without_marks(cell: str) -> str:
    """A printed number without the daggers and letters that refer to footnotes, or a space after its sign."""
    match = _MARKED.fullmatch(cell)
    return cell if match is None else match[1] + match[2]


def read_with_pandas(
    text: str, markers: Sequence[str] = (), *, columns: Sequence[int] = (0,), **keywords: object
) -> DataFrame:
    """Parse with pandas' C engine, exactly, taking the unknown markers only in the numeric `columns`."""
    import pandas as pd

    if tuple(map(int, re.findall(r"\d+", pd.__version__)[:2])) < (3, 1):
        keywords["float_precision"] = "round_trip"  # the older default is off by an ulp or two
    unknown = sorted({*_UNKNOWN, *_UNKNOWN_FOLDED, *markers})
    return pd.read_csv(
        io.BytesIO(text.encode()),
        header=None,
        na_values=dict.fromkeys(columns, unknown),
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        **keywords,
    )


class Numbers:
    """Reads the numbers of one file, and learns its decimal mark from them."""

    def __init__(self, reading: Reading, *, delimiter: str | None = None) -> None:
        self._reading, self._delimiter = reading, delimiter
        self._mark = reading.options.decimal_mark
        self.markers = tuple(marker.strip() for marker in reading.options.missing)
        self._unknown = _UNKNOWN_FOLDED | {marker.translate(_PLAIN).lower() for marker in self.markers}
        self._unknown_values = [float(marker) for marker in self._unknown if re.fullmatch(r"-?\d+\.?\d*", marker)]
        self._commas = self._points = self._grouping_points = False
        self._large: tuple[str, str] | None = None
        self.is_spaced = delimiter == " "
        self.is_continental = delimiter == ";"  # as in countries where 1.200 is twelve hundred

    def is_unknown(self, cell: str) -> bool:
        return len(cell) < _LONGEST and _folded(cell) in self._unknown

    def is_number(self, cell: str) -> bool:
        if len(cell) >= _LONGEST:
            return False
        if cell.isascii() and cell.removeprefix("-").replace(".", "", 1).isdigit():  # most are, and this is quicker
            return True
        cell = _folded(cell)
        return cell in _WORDS or _NUMBER.fullmatch(cell) is not None

    def is_fraction(self, cell: str) -> bool:
        """Whether a cell is a number with a decimal mark, which few people use for an id."""
        return ("." in cell or "," in cell) and self.is_number(cell)

    def is_text(self, cell: str) -> bool:
        return not (self.is_number(cell) or self.is_unknown(cell))

    def rough_value(self, cell: str) -> float:
        """A cell's value for guessing the layout, or NaN."""
        try:
            return float(cell.translate(_PLAIN).replace(",", ".").rstrip("%* "))
        except ValueError:
            return np.nan

    def observe(self, text: str) -> None:
        """Look for numbers that settle what the marks in 1,234 and 1.234 mean."""
        if self._mark is None:
            self._commas = self._commas or ("," in text and _DECIMAL_COMMA.search(text) is not None)
            self._grouping_points = self._grouping_points or (
                self._commas and "." in text and bool(_BOTH_MARKS.search(text))
            )
            self._points = self._points or ("." in text and _DECIMAL_POINT.search(text) is not None)

    @property
    def decimal_comma(self) -> bool:
        return self._mark == "," or (self._commas and not self._points)

    @property
    def points_are_plain(self) -> bool:
        """Whether a cell that `float` accepts means what `float` says."""
        if self._mark is not None:
            return self._mark == "."
        return not self._commas and (self._points or not self.is_continental)

    def without_markers(self, values: Array) -> Array:
        """Turn numbers that stand for unknown, such as -999, into NaN."""
        return np.where(np.isin(values, self._unknown_values), np.nan, values) if self._unknown_values else values

    def parse(self, text: str, count: int, place: _Wording, hint: _Wording | None = None) -> Array:
        """The values of `count` cells joined by SEPARATOR. `place` says where a cell stands, for a message."""
        if "," in text or self.is_continental:
            self.observe(text)
        if (values := self.in_bulk(text, count)) is not None:
            return values
        values = np.empty(count)
        known: dict[str, float] = {}
        for position, cell in enumerate(text.split(SEPARATOR) if count else ()):
            if (value := known.get(cell)) is None:
                value = known[cell] = self._value(cell, position, place, hint)
            values[position] = value
        return self.without_markers(values)

    def in_bulk(self, text: str, count: int) -> Array | None:
        """As `parse`, for many plain cells, and None for any others. It changes no state, so threads may share it."""
        comma = self.decimal_comma
        if count < _BULK_CELLS or not (comma or self.points_are_plain or "." not in text):
            return None
        if "\n" in text or "%" in text or ("." if comma else ",") in text:
            return None
        text = text if text.isascii() else text.replace("\u2212", "-")
        text = SEPARATOR.join(("0", text, ""))  # pandas takes an empty first cell for an empty file
        syntax: dict[str, Any] = {
            "lineterminator": SEPARATOR,
            "sep": ";",
            "decimal": "," if comma else ".",
            "quoting": csv.QUOTE_NONE,
        }
        try:
            table = read_with_pandas(text, self.markers, dtype=float, **syntax)
        except ValueError:
            return None
        return self.without_markers(np.asarray(table[0])[1:]) if table.shape == (count + 1, 1) else None

    def _value(self, cell: str, position: int, place: _Wording, hint: _Wording | None) -> float:
        plain = _folded(cell)
        if plain in self._unknown:
            return np.nan
        if (match := _NUMBER.fullmatch(plain)) is None:
            if plain not in _WORDS:
                raise self._not_a_number(cell.strip(), place(position), hint(position) if hint else "")
            return float(_WORDS[plain])
        if (digits := self._digits(match)) is None:
            raise self._reading.options.ask(
                "decimal_mark",
                f"{place(position)}: in {quoted(cell.strip())} the mark may start the decimals or group thousands.",
                (",", "if the file has decimal commas"),
                (".", "if it has decimal points"),
            )
        # Shifting the exponent, unlike dividing, reads 45.3% as exactly the float 0.453.
        value = float(f"{match['sign']}{digits}e{int(match['exponent'] or 0) - 2 * bool(match['percent'])}")
        if match["percent"]:
            self._reading.percent_signs = True
        elif self._large is None and abs(value) > 1 and value not in self._unknown_values:
            self._large = (place(position), cell.strip())
        if self._reading.percent_signs and self._large and self._reading.options.percent is not False:
            where, large = self._large
            cause = f"{where}: {quoted(large)} has no percent sign, and other cells have one. Add it where it belongs."
            raise self._reading.options.ask("percent", cause, (False, "to take such numbers as they stand"))
        return value

    def _digits(self, match: re.Match[str]) -> str | None:
        if match["plain"]:
            return match["plain"].replace(",", ".")
        grouped, group = match["grouped"], match["group"]
        if match["tail"] or group in " '" or grouped.count(group) > 1:
            return f"{grouped.replace(group, '')}.{match['tail'] or 0}"
        if self._mark is not None:
            mark = self._mark
        elif self.decimal_comma and (group == "," or self._grouping_points):
            mark = ","
        elif self.points_are_plain and (group == "." or (self._points and self._delimiter == ",")):
            mark = "."
        else:
            return None
        return grouped.replace(group, "." if group == mark else "")

    def _not_a_number(self, cell: str, where: str, hint: str) -> InputError:
        options = self._reading.options
        cause = f"{where}: {quoted(cell)} is text, not a number."
        if re.fullmatch(r"\([\d.,]+%?\)|[\d.,]+-", cell):
            return InputError(f"{cause} Write a negative number with its minus sign in front, and drop any brackets.")
        shown = cell if cell.isprintable() and len(cell) <= 20 else "TEXT"
        remedy = f"Correct it, or pass {options.spell('missing', shown)} if it means unknown."
        return NeedsOption(f"{cause} {remedy} {hint}".strip(), "labels" if hint else "missing")
