"""From a kernel with gaps to a support vector machine, kernel PCA and a Fisher discriminant.

Only 30% of the similarities between handwritten digits are known, among the training images and between the test
images and those. Run it with `python examples/kernel_with_gaps.py`.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import gramsmith as gs


def main(n_train: int = 400, n_test: int = 200, observed: float = 0.3) -> dict[str, float]:
    rng = np.random.default_rng(0)
    images, digits = load_digits(return_X_y=True)
    chosen = rng.permutation(len(images))[: n_train + n_test]
    K, y = rbf_kernel(images[chosen], gamma=0.001), digits[chosen]
    hidden = np.triu(rng.random(K.shape) > observed, 1)
    K[hidden | hidden.T] = np.nan
    train, test = slice(n_train), slice(n_train, None)

    completion = gs.complete(K[train, train])
    print(completion)

    # A kernel method takes the matrix and the extended rows; a linear one, the factor and the embedded rows.
    as_kernel = completion.matrix, completion.extend(K[test, train])
    as_features = completion.factor, completion.embed(K[test, train])
    models = {
        "support vector machine": (SVC(kernel="precomputed", C=10), as_kernel),
        "kernel PCA, then nearest neighbours": (
            make_pipeline(KernelPCA(n_components=20, kernel="precomputed"), KNeighborsClassifier(3)),
            as_kernel,
        ),
        # With as many features as objects, Fisher's within-class scatter is singular: keep the leading ones.
        "Fisher discriminant": (make_pipeline(PCA(60, svd_solver="full"), LinearDiscriminantAnalysis()), as_features),
    }
    accuracies = {}
    for name, (model, (known, new)) in models.items():
        accuracies[name] = model.fit(known, y[train]).score(new, y[test])
        print(f"{name}: {accuracies[name]:.1%} of the test images right")
    return accuracies


if __name__ == "__main__":
    main()
