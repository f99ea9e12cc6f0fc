"""Damage the kernel of some handwritten digits, repair it, and draw the picture at the top of the README.

    python examples/repair_picture.py docs/images/repair.png

The digits are Alpaydin and Kaynak's, as scikit-learn ships them.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel

import gramsmith as gs

IMAGES_PER_DIGIT = 10

pixels, digits = load_digits(return_X_y=True)
chosen = np.concatenate([np.flatnonzero(digits == digit)[:IMAGES_PER_DIGIT] for digit in range(10)])
truth = rbf_kernel(pixels[chosen], gamma=1 / (pixels.shape[1] * pixels.var()))

rng = np.random.default_rng(0)
noise = np.full(len(truth), 0.02)
noise[60:72] = 0.25  # one batch was measured badly
damage = rng.normal(size=truth.shape) * np.maximum.outer(noise, noise)
damage[:22, 76:] = damage[24:40, 42:58] = np.nan  # some groups were never compared
damage[rng.random(truth.shape) < 0.06] = np.nan  # and single measurements failed
damage = np.triu(damage, 1)
measured = np.clip(truth + damage + damage.T, 0, 1)

result = gs.nearest_correlation(measured, weights=noise.min() / np.maximum.outer(noise, noise))
print(result)
result.plot().savefig(sys.argv[1] if len(sys.argv) > 1 else "repair.png", dpi=130, bbox_inches="tight", pad_inches=0.15)
