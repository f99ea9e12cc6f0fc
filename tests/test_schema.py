from dataclasses import dataclass

import pytest

from gramsmith._schema import Key, from_state, stored, to_state


@stored("size")
@dataclass
class Part:
    size: int


@stored(
    "values",
    parameters=Key(gained={"biases": False}),
    part=Key(holds=(Part,), default=None),
    notes=Key("remarks", default=[]),
    count=Key(default=lambda state: len(state["values"])),
)
@dataclass
class Grown:
    values: list
    parameters: dict
    part: Part | None
    remarks: list
    count: int


OLD = {"values": [1, 2], "parameters": {"alpha": 1}}


def test_a_file_older_than_a_key_gets_its_default():
    first, second = (from_state((Grown, Part), OLD) for _ in range(2))
    assert first == Grown([1, 2], {"alpha": 1, "biases": False}, None, [], 2)
    assert first.remarks is not second.remarks


def test_a_newer_file_keeps_its_own_values():
    record = Grown([1], {"alpha": 1, "biases": True}, Part(3), ["note"], 7)
    assert from_state((Grown,), to_state(record)) == record


def test_a_key_without_a_default_is_required():
    assert from_state((Grown, Part), {"size": 3}) == Part(3)
    with pytest.raises(KeyError, match="parameters"):
        from_state((Grown,), {"values": []})
