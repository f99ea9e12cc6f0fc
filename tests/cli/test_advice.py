"""Whatever `check` or a refusal suggests is run as printed, and must end at the right values."""

import re
import shlex
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
NAN = np.nan
WEATHER, SCALES = [-0.62, 0.21, -0.14], [0.42, 0.31, -0.18]


def matrix(diagonal, lower):
    """From the lower triangle by rows. NaN stands for an entry that the file does not settle."""
    n = round((1 + np.sqrt(1 + 8 * len(lower))) / 2)
    A = np.zeros((n, n))
    A[np.tril_indices(n, -1)] = lower
    return A + A.T + np.diag(np.broadcast_to(diagonal, n))


def kernel_of(distances):
    return matrix(1, np.exp(-((np.array(distances) / np.median(distances)) ** 2)))


def plain(name):
    return np.genfromtxt(CASES / name, delimiter=",", skip_header=1)[:, 1:]


RIGHT = {
    "grm_related.grm": matrix([1.02, 0.99, 1.01], [0.48, 0.03, 0.05]),
    "grm_unrelated.grm": matrix([1.02, 0.99, 1.01], [-0.04, 0.03, -0.05]),
    "ld_pairs.ld": matrix(1, [0.8, -0.3, -0.1]),
    "pairs_id_between.csv": matrix(1, [0.4]),
    "kinship_families.kin0": matrix(0.5, [NAN, 0.01, 0.11, 0.02, 0, 0.03]),
    "ani_triangle.matrix": matrix(100, [99.5, 81, 80.6, 80.2, 80.9, 98.7]),
    "triangle_without_diagonal.mdist": kernel_of([0.38, 0.41, 0.39, 0.37, 0.12, 0.4]),
    "tridiagonal.mtx": matrix(2, [-1, NAN, -1]),
    "two_tables.cov": matrix([0.02, 0.04], [0.01]),
    "commented_names.covmat": matrix([2, 1, 4], [0.3, 0.1, 0.2]),
    "indexed_rows.txt": matrix(1, [0.25, 0.1, 0.3]),
    "stata_correlate.log": matrix(1, WEATHER),
    "ruled_triangle.txt": matrix(1, WEATHER),
    "sas_corr.lst": matrix(1, WEATHER),
    "spss_correlations.csv": matrix(1, [-0.62]),
    "r_wrapped_print.txt": matrix(1, [*WEATHER, 0.4, -0.3, -0.25]),
    "boxed_table.txt": matrix(1, [0.3]),
    "dash_diagonal_with_note.md": matrix(1, [0.42, 0.31, 0.18]),
    "apa_means.csv": matrix(1, SCALES),
    "apa_reliabilities.csv": matrix(1, SCALES),
    "apa_square_by_chance.csv": matrix(1, [*SCALES, 0.05, 0.22, 0.12]),
    "means_then_triangle.dat": matrix(1, [0.4, 0.3, 0.2]),
    "printed_digits_differ.txt": matrix(1, [0.01234568, 0.4567891, 0.25]),
    "no_diagonal_correlations.csv": matrix(1, [0.7, 0.1, -0.2]),
    "zero_diagonal_correlations.csv": matrix(1, [0.9, -0.2, 0.1]),
    "se_on_diagonal.cor": matrix(1, [-0.6, 0.2, 0.1]),
    "distances.nex": kernel_of([2, 5, 4]),
    "distances.meg": kernel_of([0.2, 0.5, 0.4, 0.55, 0.45, 0.3]),
    "dissimilar_self.csv": kernel_of([0.9, 0.8, 0.6]),
    "no_diagonal_distances.csv": kernel_of([0.001, 0.015, 0.016, 0.014, 0.015, 0.002]),
    "sum_score.csv": plain("sum_score.csv"),
    "unmeasured_variable.csv": plain("unmeasured_variable.csv"),
}
# These end at a repair or an estimate, which other tests hold against an oracle.
ONLY_VALID = {"raw_answers.csv", "repaired_still_rejected.csv", "stall_sparse_blocks.csv"}


def suggestion(words, outcome):
    """The command to run after `words`, if any: one that is spelled out, or the same with the first flag offered."""
    if outcome.code != 2:
        return shlex.split(outcome.json.get("next_command") or "")[1:]
    said = outcome.json["message"]
    if command := re.search(r": gramsmith (.+)$", said):
        return shlex.split(command[1])
    return [*words, *re.search(r"Pass (--\S+) (\S+)", said).groups()]


def follow(cli, name):
    """The matrix that a user ends up with who begins with `check` and does as told."""
    words = ["check", name]
    for _ in range(4):
        outcome = cli(*words, "--json")
        if "-o" in words:
            assert outcome.code == 0
            words = ["check", words[words.index("-o") + 1]]
        elif outcome.code == 0 and not outcome.json["next_command"]:
            options = {flag[2:].replace("-", "_"): value for flag, value in zip(words[2::2], words[3::2], strict=True)}
            with warnings.catch_warnings(action="ignore", category=gs.DataWarning):
                return np.asarray(
                    gs.read_matrix(words[1], **{k: int(v) if v.isdigit() else v for k, v in options.items()})
                )
        else:
            words = suggestion(words, outcome)
    raise AssertionError(f"the advice on {name} does not end")


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_following_the_advice_gives_the_right_values_and_leaves_the_file_alone(cli, name):
    shutil.copy(CASES / name, name)
    found = follow(cli, name)
    assert Path(name).read_bytes() == (CASES / name).read_bytes()
    assert np.linalg.eigvalsh(found)[0] > -1e-12
    if name not in ONLY_VALID:
        known = ~np.isnan(RIGHT[name])
        assert found[known] == pytest.approx(RIGHT[name][known], abs=1e-5)
