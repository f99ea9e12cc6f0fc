"""scikit-learn estimators."""

from gramsmith.estimators._approximator import KernelApproximator
from gramsmith.estimators._completer import KernelCompleter
from gramsmith.estimators._covariance import IncompleteCovariance
from gramsmith.estimators._detector import KernelPCADetector
from gramsmith.estimators._matrix_eg import MatrixEGRegressor
from gramsmith.estimators._online_pca import OnlineKernelPCA
from gramsmith.estimators._pair_split import PairSplit
from gramsmith.estimators._pairwise import PairwiseClassifier, PairwiseRegressor

__all__ = [
    "IncompleteCovariance",
    "KernelApproximator",
    "KernelCompleter",
    "KernelPCADetector",
    "MatrixEGRegressor",
    "OnlineKernelPCA",
    "PairSplit",
    "PairwiseClassifier",
    "PairwiseRegressor",
]
