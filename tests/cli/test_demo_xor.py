"""The paper's XOR experiment and its command."""

import numpy as np
import pytest
from sklearn.svm import SVC

from gramsmith._cli.demo import xor_experiment
from gramsmith._cli.demo.xor_experiment import Experiment, Machine


@pytest.fixture
def short_experiment(monkeypatch):
    monkeypatch.setattr(xor_experiment, "FRACTIONS", (0.1, 0.3))
    monkeypatch.setattr(xor_experiment, "N_MASKS", 2)


@pytest.mark.parametrize("ridge", [0, 0.1])
def test_the_machine_is_scikit_learns_at_a_large_penalty(ridge):
    experiment = Experiment.drawn(0)
    K, classes = experiment.K + ridge * np.eye(40), experiment.training.classes
    machine, peer = Machine.trained(K, classes), SVC(kernel="precomputed", C=1e8, tol=1e-8).fit(K, classes)
    assert set(np.flatnonzero(machine.coefficients)) == set(peer.support_)
    np.testing.assert_allclose(machine.decide(K), peer.decision_function(K), rtol=1e-2)
    np.testing.assert_allclose((classes * machine.decide(K))[peer.support_], 1, atol=1e-6)


def test_completion_matches_the_full_kernel_and_beats_truncation():
    results = Experiment.drawn(0).run((0.2, 0.4), n_masks=6)
    assert np.abs(results.mean("sdp", "test_error") - results.full["test_error"]).max() < 0.01
    assert results.mean("sdp", "kernel_error")[1] < 1e-3
    assert (results.mean("sdp", "support_vectors") < results.mean("spectral", "support_vectors")).all()


@pytest.mark.usefixtures("short_experiment")
def test_the_command_prints_both_tables_and_no_warning(cli):
    outcome = cli("demo", "xor")
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.out.count("support vectors  kernel error") == 2


@pytest.mark.usefixtures("short_experiment")
def test_the_command_gives_json_and_three_figures(cli, tmp_path):
    record = cli("demo", "xor", "--json", "--figures", "out", "--seed", 3).json
    assert [(row["method"], row["d"]) for row in record["results"]] == [
        (method, d) for method in ("sdp", "spectral") for d in (0.1, 0.3)
    ]
    assert record["full"] == Experiment.drawn(3).scores(Experiment.drawn(3).K)
    assert [(tmp_path / path).read_bytes()[:4] for path in record["figures"]] == [b"\x89PNG"] * 3
