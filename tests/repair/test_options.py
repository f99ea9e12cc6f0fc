"""Each keyword reaches the record that carries it, and a status is still a string."""

import inspect
import json
import pickle

import pytest

import gramsmith as gs
from gramsmith._repair.problem.options import OF_THE_SOLVER, RepairOptions

KEYWORDS = set(vars(RepairOptions()))


class Intercepted(Exception):
    pass


@pytest.mark.parametrize(
    ("function", "arguments", "receiver", "left_out"),
    [
        (gs.nearest_psd, 1, "_repair.api.repair", {"unit_diagonal"}),
        (gs.nearest_correlation, 1, "_repair.api.repair", {"unit_diagonal"}),
        (gs.verify, 3, "_repair.api.recheck", {"solver", "max_iter", "max_time"}),
        (gs.sdp.from_completion, 1, "sdp.state_problem", {"decimals", *OF_THE_SOLVER}),
    ],
)
def test_every_keyword_reaches_the_record(function, arguments, receiver, left_out, monkeypatch):
    def intercept(*given):
        raise Intercepted(next(part for part in given if isinstance(part, RepairOptions)))

    monkeypatch.setattr(f"gramsmith.{receiver}", intercept)
    marks = {name: object() for name in KEYWORDS - left_out}
    with pytest.raises(Intercepted) as caught:
        function(*[None] * arguments, **marks)
    assert marks.items() <= vars(caught.value.args[0]).items()
    for name in marks:
        assert inspect.signature(function).parameters[name].default == getattr(RepairOptions(), name)


def test_a_keyword_at_its_default_is_not_given():
    assert RepairOptions(solver="".join(["au", "to"]), tol=float("1e-6"), decimals=0).given() == {"decimals": 0}


def test_a_status_is_the_string_that_it_was(tmp_path):
    repair = gs.nearest_psd([[1, 2], [2, 1]])
    repair.save(tmp_path / "repair.npz")
    for status in repair.status, gs.load(tmp_path / "repair.npz").status, pickle.loads(pickle.dumps(repair)).status:
        assert status is gs.Status.OPTIMAL and status in {"optimal"}
        assert (f"{status}", repr(status), json.dumps(status)) == ("optimal", "'optimal'", '"optimal"')
