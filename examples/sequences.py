"""Classify protein-like sequences with an alignment kernel, paying for an eighth of the alignments.

    python examples/sequences.py

The sequences are mutated copies of random ancestors, and the task is to tell which ancestor each came from.
"""

import random
import tempfile
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import gramsmith as gs
from gramsmith.estimators import KernelApproximator

LETTERS = "ACDEFGHIKLMNPQRSTVWY"
MATCH, MISMATCH, GAP = 2, -1, 2


def families(n_families: int = 4, size: int = 60, length: int = 24, seed: int = 0) -> tuple[list[str], list[int]]:
    rng = random.Random(seed)

    def descendant(ancestor: str) -> str:
        # Each letter is kept, replaced, lost, or followed by a new one.
        fates = (([letter, rng.choice(LETTERS), "", letter + rng.choice(LETTERS)]) for letter in ancestor)
        return "".join(rng.choices(fate, weights=(76, 18, 3, 3))[0] for fate in fates)

    ancestors = ["".join(rng.choices(LETTERS, k=length)) for _ in range(n_families)]
    labels = [family for family in range(n_families) for _ in range(size)]
    return [descendant(ancestors[family]) for family in labels], labels


def local_alignment(a: str, b: str) -> float:
    """The Smith-Waterman score. It is slow, it grows with length, and it need not be semidefinite."""
    best, above = 0, [0] * (len(b) + 1)
    for x in a:
        row = [0]
        for j, y in enumerate(b):
            row.append(max(0, above[j] + (MATCH if x == y else MISMATCH), above[j + 1] - GAP, row[j] - GAP))
        best, above = max(best, *row), row
    return best


def main() -> dict[str, float]:
    sequences, labels = families()
    train, test, y_train, y_test = train_test_split(sequences, labels, stratify=labels, random_state=0)

    with tempfile.TemporaryDirectory() as folder:
        # With a cache, an interrupted run resumes and a larger budget pays only for the difference.
        settings = {"normalize": True, "cache": Path(folder) / "alignments.sqlite"}
        first = gs.approximate_kernel(train, local_alignment, budget=0.06, **settings)
        second = gs.approximate_kernel(train, local_alignment, budget=0.125, **settings)
        print(first, second, sep="\n\n")

        # The same budget again costs nothing. Each test sequence is aligned with the landmarks and with itself.
        model = make_pipeline(KernelApproximator(local_alignment, budget=0.125, **settings), LinearSVC())
        accuracy = model.fit(train, y_train).score(test, y_test)

    # A spot check of the estimate, on alignments that the budget did not have to pay for.
    i, j = np.random.default_rng(0).integers(len(train), size=(2, 500))
    lengths = np.sqrt([local_alignment(sequence, sequence) for sequence in train])
    truth = np.array([local_alignment(train[a], train[b]) for a, b in zip(i, j, strict=True)]) / lengths[i] / lengths[j]
    error = float(np.linalg.norm(second.entries(i, j) - truth) / np.linalg.norm(truth))

    print(f"\nRelative error: {second.relative_error:.2f} estimated, {error:.2f} on 500 random pairs")
    print(f"Accuracy on {len(test)} new sequences, at {len(second.landmarks) + 1} alignments each: {accuracy:.0%}")
    return {"accuracy": accuracy, "error": error, "estimate": second.relative_error}


if __name__ == "__main__":
    main()
