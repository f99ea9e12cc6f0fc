"""One description of a result, shown alike at the prompt, in a notebook and by a command."""

import html
import numbers
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from gramsmith._display.text import aligned, formatted, printable, shortened

_LINE_WIDTH = 100
_INDENT = "  "
Facts = Sequence[tuple[str, object]]
_FIGURE = re.compile(r"-?[\d.,]+(e[+-]\d+)?(%| s)?")  # a number that the caller has formatted


def escaped(text: str) -> str:
    """Text for HTML. A dollar gets an element of its own, or a notebook would typeset what lies between two."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


@dataclass(frozen=True)
class Table:
    """A few rows under a heading. The first `n_labels` columns hold labels, which are never formatted as numbers."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    n_labels: int = 0
    decimals: int | None = None  # for every float, so that the points line up

    def _cells(self) -> list[list[str]]:
        return [[*map(shortened, row[: self.n_labels]), *map(self._cell, row[self.n_labels :])] for row in self.rows]

    def _cell(self, value: object) -> str:
        fixed = self.decimals is not None and isinstance(value, float)
        return f"{value:z.{self.decimals}f}" if fixed else formatted(value)

    def _numeric(self) -> list[bool]:
        return [
            k >= self.n_labels
            and any(isinstance(row[k], numbers.Real) or _FIGURE.fullmatch(str(row[k])) for row in self.rows)
            for k in range(len(self.columns))
        ]

    def lines(self) -> list[str]:
        return aligned([list(map(printable, self.columns)), *self._cells()], self._numeric())

    def html(self) -> str:
        sides = ["right" if numeric else "left" for numeric in self._numeric()]

        def row(tag: str, cells: Sequence[str]) -> str:
            parts = (
                f'<{tag} style="text-align:{side}">{escaped(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        body = "".join(row("td", cells) for cells in self._cells())
        return f"<table><thead>{row('th', self.columns)}</thead><tbody>{body}</tbody></table>"


def facts_html(facts: Facts) -> str:
    rows = (
        f'<tr><th style="text-align:left">{escaped(name)}</th>'
        f'<td style="text-align:left">{escaped(formatted(value))}</td></tr>'
        for name, value in facts
    )
    return f'<table class="facts"><tbody>{"".join(rows)}</tbody></table>' if facts else ""


@dataclass(frozen=True)
class Summary:
    """A headline, named values, sentences and small tables. All of it is plain text: nothing is read as markup."""

    headline: str
    facts: Facts = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    closing: str = ""  # a last line that is never wrapped, so that a command in it can be copied

    def text(self, width: int = _LINE_WIDTH) -> str:
        lines = [printable(self.headline)]
        facts = [[printable(name), formatted(value)] for name, value in self.facts]
        lines += [_INDENT + line for line in aligned(facts, (False, False))]
        if self.notes:
            lines.append("")
        for note in dict.fromkeys(self.notes):
            lines += textwrap.wrap(
                printable(note), width, initial_indent="- ", subsequent_indent=_INDENT, break_on_hyphens=False
            )
        for table in self.tables:
            if table.rows:
                lines += ["", printable(table.title), *(_INDENT + line for line in table.lines())]
        if self.closing:
            lines += ["", printable(self.closing)]
        return "\n".join(lines)

    def html(self) -> str:
        notes = "".join(f"<li>{escaped(note)}</li>" for note in dict.fromkeys(self.notes))
        tables = "".join(f"<p>{escaped(table.title)}</p>{table.html()}" for table in self.tables if table.rows)
        closing = self.closing and f"<p><code>{escaped(self.closing)}</code></p>"
        return (
            f"<div><p><strong>{escaped(self.headline)}</strong></p>{facts_html(self.facts)}"
            f"{notes and f'<ul>{notes}</ul>'}{tables}{closing}</div>"
        )
