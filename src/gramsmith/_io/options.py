"""How a file is to be read, and the error that asks for an option where the file alone does not say."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from gramsmith._errors import InputError
from gramsmith._shell import command_line

LABELS = ("both", "rows", "columns", "none")
LABELS_FROM = ("rows", "columns")
STRICT_TRIANGLES = {"above": "upper", "below": "lower"}  # without the diagonal
TRIANGLES = ("upper", "lower", "both", *STRICT_TRIANGLES)
ABSENT = ("unknown", "zero")
DUPLICATES = ("mean", "max", "min", "first", "last")
_SHOWN_CHARACTERS = 40
_SHOWN_TABLES = 12
_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}


class NeedsOption(InputError):
    """The file can be read in more than one way, and `option` chooses."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read_matrix`. None leaves the choice to the file."""

    format: str | None = None
    labels: str | None = None
    labels_from: str | None = None
    delimiter: str | None = None
    decimal_mark: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    missing: tuple[str, ...] = ()
    percent: bool | None = None
    triangle: str | None = None
    duplicates: str | None = None
    value_column: str | int | None = None
    id_columns: tuple[str | int, ...] | None = None  # two names, or numbers from 1
    table: int | None = None
    diagonal: float | None = None
    absent: str | None = None
    sheet: str | None = None
    key: str | None = None
    sparse: bool | None = None
    as_flags: bool = False  # messages spell options as the command line does

    def __post_init__(self) -> None:
        from gramsmith._inputs import check_choice, check_integer, check_number  # here, because it brings NumPy

        choices = {
            "labels": LABELS,
            "labels_from": LABELS_FROM,
            "decimal_mark": (".", ","),
            "percent": (True, False),
            "triangle": TRIANGLES,
            "duplicates": DUPLICATES,
            "absent": ABSENT,
            "sparse": (True, False),
        }
        for option, allowed in choices.items():
            if getattr(self, option) is not None:
                check_choice(getattr(self, option), self.name(option), allowed)
        if self.skip_rows is not None:
            check_integer(self.skip_rows, self.name("skip_rows"))
        if self.value_column is not None and not isinstance(self.value_column, str):
            check_integer(self.value_column, self.name("value_column"), minimum=1)
        if self.id_columns is not None:
            object.__setattr__(self, "id_columns", self._two_columns(self.id_columns))
        if self.table is not None:
            check_integer(self.table, self.name("table"), minimum=1)
        if self.diagonal is not None and not (isinstance(self.diagonal, float) and math.isnan(self.diagonal)):
            check_number(self.diagonal, self.name("diagonal"))
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(self.delimiter, self.delimiter)
            if not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter not in ",;\t |:!~^&/":
                raise InputError(
                    f"{self.name('delimiter')} must be comma, semicolon, tab, space, pipe or one of the characters "
                    f", ; | : ! ~ ^ & /, not {self.delimiter!r}."
                )
            object.__setattr__(self, "delimiter", delimiter)
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise InputError(
                    f"{self.name('encoding')} must name a text encoding, such as utf-8, cp1252 or shift_jis, "
                    f"not {self.encoding!r}."
                ) from None

    def _two_columns(self, given: object) -> tuple[str | int, ...]:
        from gramsmith._inputs import check_integer

        is_typed = isinstance(given, str) and given.isprintable()
        pair = next(csv.reader([str(given)], skipinitialspace=True)) if is_typed else given
        if not isinstance(pair, list | tuple) or len(pair) != 2 or pair[0] == pair[1] or "" in pair:
            example = self.spell("id_columns", ("from", "to"))
            raise InputError(f"{self.name('id_columns')} must name two columns, as in {example}, not {given!r}.")
        for column in pair:
            if not isinstance(column, str):
                check_integer(column, self.name("id_columns"), minimum=1)
        return tuple(pair)

    def name(self, option: str) -> str:
        return "--" + option.replace("_", "-") if self.as_flags else option

    def spell(self, option: str, value: object) -> str:
        """An option with its value, as the user would type it."""
        if not self.as_flags:
            return f"{option}={_literal(value)}"
        if isinstance(value, tuple):
            value = ",".join(f'"{part}"' if "," in str(part) else str(part) for part in value)
        if isinstance(value, bool):
            return self.name(option if value else f"no_{option}")
        return command_line([self.name(option), str(value)])

    def command(self, *words: str) -> str:
        """A command for the user to run next, which reads its file with these options."""
        given = {part.name: value for part in fields(self) if (value := getattr(self, part.name)) != part.default}
        flags = [
            self.spell(option, item)
            for option, value in given.items()
            if option not in ("as_flags", "diagonal", "triangle")
            for item in (value if option == "missing" else [value])
        ]
        return " ".join([command_line(["gramsmith", *words]), *flags])

    def ask(self, option: str, cause: str, *answers: tuple[object, str]) -> NeedsOption:
        """The error for an ambiguous file. Each answer is a value of the option and when to choose it."""
        remedies = ", or ".join(f"{self.spell(option, value)} {when}".strip() for value, when in answers)
        return NeedsOption(f"{cause} Pass {remedies}.", option)


def _literal(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))})"
    return f'"{value}"' if isinstance(value, str) else str(value)


@dataclass
class Reading:
    """One file being read: what the caller expects of it, what has been learnt of it, and how messages refer to it."""

    name: str
    options: ReadOptions
    square: bool | None = None  # None if either a kernel or a rectangular table will do
    values: bool = True  # False for bare pairs of ids
    vector: bool = False  # whether an array may have one axis
    format: str | None = None  # as the option or the suffix names it
    bare: bool = False  # whether that format is bare numbers, whose first bytes may look like any magic number
    stacks: bool = False  # whether an array may have three axes
    line_word: str = "line"
    delimited: bool = False  # whether it is CSV or the like, in which an apostrophe guards labels such as =A1
    typed: bool = False  # whether it is a table that people type and edit, so that their habits apply
    percent_signs: bool = False
    search_hits: bool = False  # from BLAST or MMseqs2, which list only the strong pairs
    duplicates: str | None = None  # the format's own rule for a pair that is listed twice
    n_tables: int = 1
    text_columns: list[str] = field(default_factory=list)  # of a table of observations, as messages name them
    notes: list[str] = field(default_factory=list)

    @property
    def divisor(self) -> int:
        """What plain numbers are to be divided by."""
        return 100 if self.options.percent and not self.percent_signs else 1

    def at(self, line: int | None) -> str:
        return self.name if line is None else f"{self.name}, {self.line_word} {line}"

    def note(self, text: str) -> None:
        if (note := f"{self.name}: {text}") not in self.notes:
            self.notes.append(note)

    def choose_table(self, titles: Sequence[str]) -> int:
        """The position of the table to read, among those of a file that may hold several."""
        self.n_tables, chosen = len(titles), self.options.table
        if chosen is None and len(titles) > 1:
            answers = [(k, f"for {title}") for k, title in enumerate(titles, 1)]
            shown = answers if len(answers) <= _SHOWN_TABLES else [*answers[: _SHOWN_TABLES - 1], answers[-1]]
            raise self.options.ask("table", f"{self.name} holds {len(titles):,} tables.", *shown)
        self.require_table()
        return (chosen or 1) - 1

    def require_table(self) -> None:
        if (chosen := self.options.table or 1) > self.n_tables:
            held = "one table" if self.n_tables == 1 else f"{self.n_tables:,} tables"
            raise InputError(f"{self.name} holds {held}, so there is none for {self.options.spell('table', chosen)}.")

    def note_skipped(self, lines: Sequence[int], above: str) -> None:
        if lines:
            more = f" and {len(lines) - 1} more" if len(lines) > 1 else ""
            self.note(f"skipped {self.line_word} {lines[0]}{more} above the {above}.")


def quoted(text: str) -> str:
    """Text from a file, cut short and with its control characters spelled out, for a message."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")
