"""Opening whatever a `save` method stored."""

from importlib import import_module
from typing import Any

from gramsmith._errors import InputError
from gramsmith._schema import from_state, given_to
from gramsmith._storage import load_state
from gramsmith._types import PathLike

# A file names its kind, never a class, so classes can move and a file cannot choose what is imported.
_CLASS_OF_KIND = {
    "repair": "_repair.result:Repair",
    "repair_stack": "_repair.stacks.result:RepairStack",
    "sparse_repair": "_repair.sparse.result:SparseRepair",
    "sparse_certificate": "_repair.sparse.proof:SparseCertificate",
    "shrinkage": "_repair.structured.result:Shrinkage",
    "conditioned_repair": "_repair.structured.result:ConditionedRepair",
    "low_rank_repair": "_repair.structured.result:LowRankRepair",
    "factor_repair": "_repair.structured.result:FactorRepair",
    "stress": "_repair.stress.result:Stress",
    "scenarios": "_repair.stress.result:Scenarios",
    "variance_range": "_repair.variance_range.result:VarianceRange",
    "certificate": "_repair.proof.certificate:Certificate",
    "combination": "_complete.combine.result:Combination",
    "completion": "_complete.result:Completion",
    "approximation": "_budget.result:Approximation",
    "covariance_estimate": "_estimate.result:CovarianceEstimate",
    "incomplete_covariance": "estimators:IncompleteCovariance",
    "kernel_completer": "estimators:KernelCompleter",
    "kernel_approximator": "estimators:KernelApproximator",
    "pairwise_regressor": "estimators:PairwiseRegressor",
    "pairwise_classifier": "estimators:PairwiseClassifier",
    "matrix_eg": "estimators:MatrixEGRegressor",
    "kernel_pca_detector": "estimators:KernelPCADetector",
    "online_pca": "estimators:OnlineKernelPCA",
}


def load(path: PathLike, **functions: object) -> Any:
    """Open a result, a certificate or a model that its ``save`` method stored.

    Stored files hold no code. A model that was built on your own function needs it again, under the keyword that it
    was first given by: ``load(path, kernel=my_kernel)``. Its items are stored if they are made of numbers, text,
    arrays, lists, tuples and dicts. Others must be given again too, all of them and in their order: ``items=...``.

    Raises
    ------
    InputError
        If the file is absent, damaged, not gramsmith's, or from a newer format.
    """
    kind, state = load_state(path)
    if not isinstance(kind, str) or kind not in _CLASS_OF_KIND:
        raise InputError(f"{path} holds a {kind!r}, which this gramsmith does not know. Upgrade gramsmith to open it.")
    module, name = _CLASS_OF_KIND[kind].split(":")
    cls = getattr(import_module(f"gramsmith.{module}"), name)
    for keyword in functions:
        if keyword not in given_to(cls):
            raise InputError(f"{path} holds a {name}, which takes no {keyword}. Leave that argument out.")
    try:
        return from_state((cls,), state, **functions)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path} is damaged: its {name} is incomplete ({error!r}).") from error
