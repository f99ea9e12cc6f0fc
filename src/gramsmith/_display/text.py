"""Values as text that a terminal shows and never obeys."""

import math
import numbers
import unicodedata
from collections.abc import Sequence

# Marks that reorder the text around them. Joiners are left alone, since ordinary words need them in some scripts.
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_CONTROL_CATEGORIES = frozenset({"Cc", "Cs", "Zl", "Zp"})
_LABEL_WIDTH = 40


def printable(text: str) -> str:
    """`text` on one line, with escape sequences and other control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def _is_control(character: str) -> bool:
    return character in _REORDERING or unicodedata.category(character) in _CONTROL_CATEGORIES


def shortened(label: object, width: int = _LABEL_WIDTH) -> str:
    """A label in at most `width` characters. Both ends stay, because names often differ only at the end."""
    text = printable(str(label))
    if len(text) <= width:
        return text
    tail = (width - 1) // 3
    return f"{text[: width - 1 - tail]}…{text[len(text) - tail :]}"


def formatted(value: object) -> str:
    """A scalar as people read it: six digits, yes or no, and "unknown" for NaN."""
    if value is None:
        return "none"
    if isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, numbers.Real):
        return "unknown" if math.isnan(value) else f"{float(value) + 0.0:.6g}"
    return printable(str(value))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """ "1 entry" or "1,200 entries"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """A share to three digits. Only the whole reads as 100%."""
    return "over 99.9%" if 0.9995 <= share < 1 else f"{100 * share:.3g}%"


def display_width(text: str) -> int:
    """The terminal columns that `text` takes."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def aligned(rows: Sequence[Sequence[str]], to_right: Sequence[bool]) -> list[str]:
    """Rows of cells as lines whose columns line up."""
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, to_right, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return lines
