import shlex
from pathlib import Path

import pytest

FAULTY = {
    "indefinite": "1,0.9,-0.9\n0.9,1,0.9\n-0.9,0.9,1\n",
    "asymmetric": "2,0.5\n0.2,1\n",
    "unknown_entries": "1,0.5,\n0.5,1,0.5\n,0.5,1\n",
    "unknown_diagonal": "1,0.5,0.1\n0.5,,0.5\n0.1,0.5,1\n",
    "unlike_variances": "10000,2\n2,0.0001\n",
    "negative_diagonal": "1,0.5\n0.5,-1\n",
    "distances": "0,1,2\n1,0,1.5\n2,1.5,0\n",
    "out_of_range": "1,1.5,,0.1\n1.5,1,0.5,0.2\n,0.5,1,0.3\n0.1,0.2,0.3,1\n",
}


CASES = [(fault, text, ()) for fault, text in FAULTY.items()]
CASES += [(fault, text, ("--correlation",)) for fault, text in FAULTY.items() if fault != "unlike_variances"]
CASES += [
    ("unknown_diagonal", "2,0.5,0.1\n0.5,,0.5\n0.1,0.5,3\n", ()),
    ("unknown_diagonal", "from,to,value\na,b,0.5\nb,c,0.4\nc,d,0.7\n", ()),
]


@pytest.mark.parametrize(("fault", "text", "flags"), CASES)
def test_the_command_to_run_next_gives_a_matrix_that_passes(cli, fault, text, flags):
    Path("my risks.csv").write_text(text)
    run = cli("check", "my risks.csv", "--json", *flags)
    assert run.code == 1 and fault in [finding["code"] for finding in run.json["findings"]]
    words = shlex.split(run.json["next_command"])[1:]
    if "--kind" in words:
        words = shlex.split(cli(*words, "--json").json["next_command"])[1:]
    assert cli(*words).code == 0
    assert cli("check", words[words.index("-o") + 1], *flags).code == 0


def test_the_next_command_keeps_the_reading_options_and_replaces_no_file(cli):
    Path("a.csv").write_text("1,0.5,-999\n0.5,1,0.5\n-999,0.5,1\n")
    Path("a-completed.csv").touch()
    assert cli("check", "a.csv", "--missing", "-999").out.endswith("a.csv -o a-completed-2.csv --missing -999\n")


def test_a_valid_matrix_exits_0_with_its_figures(cli):
    Path("a.csv").write_text("2,1\n1,2\n")
    record = cli("check", "a.csv", "--json").json
    assert (record["valid"], record["next_command"], record["findings"]) == (True, None, [])
    assert (record["min_eigenvalue"], record["condition"]) == pytest.approx((1, 3))
    assert cli("check", "a.csv").code == 0 and cli("check", "a.csv", "--correlation").code == 1


@pytest.mark.parametrize("words", [("check",), ("repair", "-o", "out.csv"), ("repair", "-o", "out.csv", "--lower", 9)])
def test_labels_stay_text_on_the_terminal(cli, words):
    a, b = "[bold]x[/bold] :smile:", "\x1b[2Jb\u202e"
    Path("a.csv").write_text(f",{a},{b}\n{a},1,2\n{b},2,1\n", encoding="utf-8")
    run = cli(words[0], "a.csv", "--correlation", *words[1:])
    shown = run.out + run.err
    assert a in shown and "\\x1b[2Jb" in shown and "\x1b" not in shown and "\u202e" not in shown
