"""pandas indexes, and the dates and intervals in them, as a tag and plainer parts."""

import datetime as dt
import re
from contextlib import suppress
from typing import Any

import pandas as pd

from gramsmith._errors import warn
from gramsmith._types import Index

_Zone = str | tuple[float, str] | None  # a name in the IANA database, or seconds east of UTC and what they are called
_ZONE_FILE = re.compile(r"tzfile\('(?:.*zoneinfo[^/]*/)?([\w+/-]+)'\)")  # dateutil's


def taken_apart(node: object) -> tuple[str, list[Any]] | None:
    """None if this is no such thing."""
    if isinstance(node, pd.Index):
        return _index_parts(node)
    if node is pd.NaT or node is pd.NA:
        return "absent", [node is pd.NaT]
    if isinstance(node, dt.datetime):
        return "moment", [node.isoformat(), _zone_of(node.tzinfo), isinstance(node, pd.Timestamp)]
    if isinstance(node, dt.date | dt.time):
        return "date" if isinstance(node, dt.date) else "time", [node.isoformat()]
    if isinstance(node, pd.Interval):
        return "interval", [node.left, node.right, node.closed]
    return None


def _index_parts(index: Index) -> tuple[str, list[Any]]:
    if index.nlevels > 1:
        return "levels", [index.get_level_values(k) for k in range(index.nlevels)]
    if str(index.dtype).startswith("period"):
        return "periods", [list(index.astype(str)), str(index.dtype), index.name]
    if (zone := _zone_of(getattr(index, "tz", None))) is not None:
        index = index.tz_convert(None)
    return "index", [index.to_numpy(), index.name, zone]  # in a zone without a name, each label keeps its offset


def _zone_of(zone: dt.tzinfo | None) -> _Zone:
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo's or pytz's
        return str(zone if _ZONE_FILE.fullmatch(str(zone)) else name)
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds(), zone.tzname(None) or ""
    return str(zone) if _ZONE_FILE.fullmatch(str(zone)) else None


def put_together(tag: str, parts: list[Any]) -> object:
    match tag, *parts:
        case "levels", *levels:
            return pd.MultiIndex.from_arrays(levels)
        case "periods", values, dtype, name:
            return pd.PeriodIndex(values, dtype=dtype, name=name)
        case "index", values, name, zone:
            index = pd.Index(values, name=name, tupleize_cols=False)
            return index if zone is None else _in_zone(index.tz_localize("UTC"), zone)
        case "absent", is_time:
            return pd.NaT if is_time else pd.NA
        case "moment", text, zone, is_pandas:
            moment = pd.Timestamp(text) if zone is None else _in_zone(pd.Timestamp(text), zone)
            return moment if is_pandas else moment.to_pydatetime()
        case "date" | "time", text:
            return (dt.date if tag == "date" else dt.time).fromisoformat(text)
        case "interval", left, right, closed:
            return pd.Interval(left, right, closed)
    raise ValueError(f"unknown tag {tag!r}")


def _in_zone(moments: Any, zone: str | tuple[float, str]) -> Any:
    if isinstance(zone, tuple):
        offset, name = dt.timedelta(seconds=zone[0]), zone[1]
        is_named = name not in ("", str(dt.timezone(offset)))
        return moments.tz_convert(dt.timezone(offset, name) if is_named else dt.timezone(offset))
    for name in [f"dateutil/{match[1]}", match[1]] if (match := _ZONE_FILE.fullmatch(zone)) else [zone]:
        with suppress(KeyError, ValueError, OSError, AttributeError):  # the last is pandas 2 with dateutil 4
            if pd.Timestamp(0, tz=name).tz is not None:
                return moments.tz_convert(name)
    warn(f"The time zone {zone} is not known here, so the saved labels give the same moments in UTC.")
    return moments.tz_convert("UTC")
