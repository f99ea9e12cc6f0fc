import runpy
from pathlib import Path


def test_the_worked_example_classifies_digits():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "kernel_with_gaps.py"))
    accuracies = example["main"](n_train=310, n_test=100)
    assert len(accuracies) == 3 and min(accuracies.values()) > 0.88
