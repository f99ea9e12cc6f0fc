"""Whether a table that no format claims lists pairs, and if so which columns hold the ids, value and weight."""

import re
from collections.abc import Sequence
from itertools import combinations

from gramsmith._errors import InputError
from gramsmith._io.options import quoted
from gramsmith._io.table.cells import is_integer
from gramsmith._io.table.layout import EXPLICIT_CORNER
from gramsmith._io.table.pair_columns import (
    VALUE_NAME,
    PairColumns,
    Sample,
    has_number,
    is_surely_header,
    named_ids,
    twin_columns,
)

LONG_HEADER = ("row", "column", "value")
_MAX_RIVALS = 12  # columns of text that are tried as ids
_WEIGHT = re.compile(r"(sample[ _]?)?weights?|w")


def leading_ids(sample: Sample, first: int) -> tuple[int, int]:
    """The columns of the ids, where the header does not name them: the first two, unless two others are names."""
    used = [k for k in range(first, sample.width) if any(sample.columns[k])]
    leading = (used[0], used[1]) if len(used) > 1 else (first, first + 1)
    texts = [k for k in used if sample.is_text(k)]
    if len(texts) < 2 or (named := (texts[0], texts[1])) == leading:
        return leading
    if not all(k in texts or sample.is_whole(k) for k in leading) or set(used) <= {*leading, *texts}:
        return named
    # Whole numbers in front of two names: a row number or a fold, or else an id with a remark further on.
    if all(len(set(sample.columns[k])) > 1 for k in named) and _numbers_rows(sample, leading[0]):
        chosen = named
    else:
        chosen = max(leading, named, key=lambda ids: len(set(zip(*(sample.columns[k] for k in ids), strict=True))))
    sample.reading.note(f"read columns {chosen[0] + 1} and {chosen[1] + 1} as the ids.")
    return chosen


def _numbers_rows(sample: Sample, k: int) -> bool:
    return sample.is_whole(k) and len(set(sample.columns[k])) == len(sample.rows)


def _distinct(sample: Sample, *columns: int) -> int:
    return len(set(zip(*(sample.columns[k] for k in columns), strict=True)))


def _overlap(sample: Sample, first: int, second: int) -> bool:
    return not set(sample.columns[first]).isdisjoint(sample.columns[second])


def _require_true_ids(sample: Sample, ids: tuple[int, int], rivals: Sequence[tuple[int, int]], *, named: bool) -> None:
    """Ask if other columns tell the pairs apart better, and `ids` only describe them, as a checksum or a family."""
    count = _distinct(sample, *ids)
    describes = all(count == _distinct(sample, k) for k in ids)
    unlinked = not _overlap(sample, *ids) and any(count == _distinct(sample, k) for k in ids)
    better = [
        rival for rival in rivals
        if ((named or describes) and _distinct(sample, *rival) > count)
        or (unlinked and _overlap(sample, *rival) and _distinct(sample, *rival) >= count)
    ]  # fmt: skip
    if better:
        best = max(
            better, key=lambda rival: (_distinct(sample, *rival), _overlap(sample, *rival), sample.is_text(rival[0]))
        )
        raise sample.reading.options.ask(
            "id_columns",
            f"{sample.reading.at(sample.rows[0].line)}: more than two columns may name the objects.",
            (tuple(map(sample.name_of, best)), "if those do"),
            (tuple(map(sample.name_of, ids)), "if these do"),
        )


def _lists_pairs(sample: Sample, ids: tuple[int, int]) -> bool:
    """Whether this is a list of pairs and not a narrow matrix."""
    numbers, (first, second), side = sample.numbers, ids, sample.columns[0]
    if sample.names == list(LONG_HEADER):
        return True
    top, distinct = set(sample.names or sample.rows[0].cells()), len(set(side)) == len(side)
    has_corner = EXPLICIT_CORNER in top or (not sample.rows[0].head and (any(side) or not sample.names))
    two_pairs = not sample.names and all(map(numbers.is_text, sample.columns[1]))  # as a,b,1 and b,c,2
    if has_corner or (distinct and len(side) > 1 and set(side) <= top and not two_pairs):
        return False
    if len(side) <= 2 and sample.steps == {1} and not is_surely_header(sample.names):
        return False  # the foot of a triangle, with a stray word
    if sample.is_mostly_text(first) and sample.is_mostly_text(second):
        return len(side) > 1 or has_number(sample.rows[0], numbers)
    repeated_names = sample.is_mostly_text(first) and len(set(sample.columns[first])) < len(side)
    if not repeated_names and sample.is_square_or_triangle():
        return False
    fractional = any(any(map(numbers.is_fraction, sample.columns[k])) and not sample.are_counts(k) for k in ids)
    valued = any(VALUE_NAME.fullmatch(name) or _WEIGHT.fullmatch(name) for name in sample.folded)
    if named_ids(sample.folded) == ids and valued and not fractional:
        return True
    if not all(sample.is_text(k) or sample.is_whole(k) for k in ids):
        return False
    if sample.width - (first > 0) > 4 and sample.reading.options.value_column is None:
        return False
    if repeated_names or sample.is_mostly_text(second) or (sample.is_text(first) and sample.is_text(second)):
        return True
    return not sample.is_mostly_text(first) and _numbers_list_pairs(sample, ids)


def _numbers_list_pairs(sample: Sample, ids: tuple[int, int]) -> bool:
    n_rows, width, numbers, reading = len(sample.rows), sample.width, sample.numbers, sample.reading
    if any(row.width < width for row in sample.rows[:2]):
        return False
    others = [cell for k in range(width) if k not in ids for cell in sample.columns[k]]
    pairs = set(zip(sample.columns[ids[0]], sample.columns[ids[1]], strict=True))
    fractions = any(numbers.is_number(cell) and not is_integer(cell.lstrip("-")) for cell in others)
    if not fractions and (len(pairs) * 2 <= n_rows or n_rows <= width + 1):
        return False
    if n_rows != width and (fractions or reading.square):
        return True
    raise reading.options.ask(
        "format",
        f"{reading.at(sample.rows[0].line)}: the first two columns hold whole numbers, which may be ids or values.",
        ("long", "if each line is id, id, value"),
        ("matrix", "if each line is a row of a matrix"),
    )


def has_weights(sample: Sample) -> bool:
    return any(map(_WEIGHT.fullmatch, sample.folded))


def _value_and_weight(sample: Sample, names: list[str], ids: tuple[int, int]) -> tuple[int, int | None]:
    reading, first = sample.reading, int(bool(names) and not names[0])
    others = [k for k in range(first, sample.width) if k not in ids]
    numeric = [k for k in others if not sample.is_text(k) and any(sample.columns[k])] or others[:1]
    if len(numeric) > 1 and numeric[0] < min(ids) and _numbers_rows(sample, numeric[0]):
        numeric = numeric[1:]
    weights = [k for k in numeric if k < len(names) and _WEIGHT.fullmatch(names[k])]
    if (value := sample.chosen_value(ids)) is not None:
        return value, next((k for k in weights if k != value), None)
    if not numeric:
        raise InputError(f"{reading.name} lists pairs without values. Add a third column with each pair's value.")
    if len(numeric) == 1:
        return numeric[0], None
    if not names and numeric == [2, 3] and sample.width == 4:
        reading.note("read column 4 as weights.")
        return numeric[0], numeric[1]
    candidates = [k for k in numeric if k not in weights]
    named = [k for k in candidates if k < len(names) and VALUE_NAME.fullmatch(names[k])]
    if len(candidates) == 1 or len(named) == 1:
        return (named or candidates)[0], next(iter(weights), None)
    raise sample.ask_for_value(numeric)


def guess_columns(sample: Sample) -> PairColumns | None:
    """The columns of a list of pairs that no named format claims; None if the table is a matrix."""
    reading, names = sample.reading, sample.folded
    certain, values = sample.certain, reading.values
    first = int(bool(names) and not names[0] and sample.width > 2 + values)  # pandas' and R's row numbers
    texts = [k for k in range(first, sample.width) if sample.is_text(k)]
    ids, rivals = sample.chosen_ids(), []
    if ids is None and (ids := named_ids(names)) in (twins := twin_columns(names)):
        rivals = [
            twin for twin in twins if set(twin) <= set(texts) or (twin[0] == ids[0] + 1 and sample.is_whole(twin[0]))
        ]
    if ids is None or not (
        certain or all(sample.is_text(k) or sample.is_whole(k) or sample.are_counts(k) for k in ids)
    ):
        ids, rivals = leading_ids(sample, first), list(combinations(texts[:_MAX_RIVALS], 2))
    if not certain and ((sample.width < 3 and len(texts) < 2) or not _lists_pairs(sample, ids)):
        return None
    _require_true_ids(sample, ids, rivals, named=ids in twin_columns(names))
    if names and not sample.headed and not is_surely_header(names) and reading.options.id_columns is None:
        reading.note(f"read {quoted(', '.join(sample.names))} as the header.")
    return sample.pair_columns(ids, *(_value_and_weight(sample, names, ids) if values else (None, None)))
