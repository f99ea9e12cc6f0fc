from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs

MATRIX = ",a,b,c,007\na,1,0.2,0.1,-0.6\nb,0.2,1,0.3,0.4\nc,0.1,0.3,1,0\n007,-0.6,0.4,0,1\n"
CRASH = {(("a", "b", "c"), ("a", "b", "c")): 0.8, ("c", "007"): 0.5}
SCENARIOS = "scenario,id,id,value\ncrash,banks,banks,0.8\ncrash,c,007,0.5\n"
GROUPS = "group,label\nbanks,a\nbanks,b\nbanks,c\n"


@pytest.fixture
def stress(cli):
    def run(scenarios=SCENARIOS, groups=GROUPS, *flags):
        for name, text in (("in.csv", MATRIX), ("s.csv", scenarios), ("g.csv", groups)):
            Path(name).write_text(text, encoding="utf-8")
        return cli("stress", "in.csv", "s.csv", "--groups", "g.csv", *(flags or ("-o", "out.csv")))

    return run


@pytest.mark.parametrize(
    ("scenarios", "groups"),
    [
        (SCENARIOS, GROUPS),
        (SCENARIOS, "group,label,remark\nbanks,a,checked\nbanks,b\nbanks,c,new\n"),
        ("crash,banks,banks,0.8\ncrash,007,c,0.5\n", "banks,a,b,c\n"),
        ("banks\tbanks\t80%\nc\t007\t50%\n", "ticker,sector,place\na,banks,uk\nb,banks,uk\nc,banks,\n007,spies,uk\n"),
        (
            "\ufeffOur tests\n\nScenario;From;To;Value\ncrash;banks;banks;0,8\n;c;007;0,5\n\nChecked\n",
            "banks,x\na,007\nb\nc\n",
        ),
        ("value,first,second,scenario,why\n0.8,banks,banks,2008,panic\n0.5,c,007,2008\n", GROUPS),
    ],
)
def test_tables_as_people_write_them(stress, scenarios, groups):
    assert stress(scenarios, groups).code == 0
    expected = gs.stress(gs.read_matrix("in.csv"), CRASH)
    pd.testing.assert_frame_equal(gs.read_matrix("out.csv"), expected.matrix)
    assert expected.distance > 0.1


@pytest.mark.parametrize(
    ("scenarios", "groups", "words"),
    [
        (
            SCENARIOS + "calm,bank,c,0\n",
            GROUPS,
            "s.csv, line 4: 'bank' is neither a label of the matrix nor a group. Did you mean 'banks'?",
        ),
        (SCENARIOS + "crash,c,007,0.4\n", GROUPS, "line 4 sets 'c' and '007' to 0.4"),
        (SCENARIOS + "calm,a,b\n", GROUPS, "line 4 is incomplete"),
        ("crash,a,b,O.5\ncrash,a,c,0.5\n", GROUPS, "line 1"),
        ("scenario,id,id,value\n", GROUPS, "holds no scenario"),
        (SCENARIOS, GROUPS + "banks,d\n", "g.csv, line 5: 'd' is not a label"),
        (SCENARIOS, GROUPS.replace(",a", ",A"), "g.csv, line 2: 'A' is not a label of the matrix. Did you mean 'a'?"),
        (SCENARIOS, "A,banks\nb,banks\nc,banks\n", "g.csv, line 1: 'A' is not a label"),
        (SCENARIOS, GROUPS.replace("banks,b", "Banks.,b"), "line 3: the group 'Banks.' looks like 'banks'"),
        (SCENARIOS + "CRASH,a,007,0\n", GROUPS, "line 4: the scenario 'CRASH' looks like 'crash'"),
        (SCENARIOS, GROUPS + "a,b\n", "has the name of a label"),
    ],
)  # fmt: skip
def test_a_fault_is_named_by_its_line(stress, scenarios, groups, words):
    outcome = stress(scenarios, groups)
    assert outcome.code == 2 and words in outcome.err and not Path("out.csv").exists()


def test_an_impossible_scenario_leaves_the_others_written_and_the_record_verifies(stress, cli):
    more = SCENARIOS + "../odd,banks,banks,-0.6\n=calm/1,a,b,0.1\n"
    outcome = stress(more, GROUPS, "-o", "out.csv", "--summary", "sum.csv", "--report", "r.xlsx", "--json")
    crash, odd, calm = outcome.json["scenarios"]
    assert outcome.code == 3 and [row["output"] for row in (crash, odd, calm)] == [
        "out-crash.csv",
        None,
        "out-_calm_1.csv",
    ]
    assert (odd["ranges"][0]["low"], odd["ranges"][0]["high"]) == pytest.approx((-0.5, 1), abs=1e-6)
    assert "('banks', 'banks'), set to -0.6, can go from -0.5 to 1" in odd["message"]
    assert sorted(path.name for path in Path().glob("out*")) == ["out-_calm_1.csv", "out-crash.csv"]
    np.testing.assert_allclose(pd.read_csv("sum.csv").distance, [crash["distance"], np.nan, 0])
    parts = cli("verify", "r.xlsx", "--json").json["parts"]
    assert [(part["claim"], part["confirmed"]) for part in parts] == [
        ("optimal", True),
        ("impossible", True),
        ("optimal", True),
    ]


def test_no_input_is_written_over(stress):
    assert stress(SCENARIOS, GROUPS, "-o", "g.csv").code == 2 and Path("g.csv").read_text() == GROUPS
