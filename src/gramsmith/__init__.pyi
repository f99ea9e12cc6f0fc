from . import estimators as estimators
from . import sdp as sdp
from ._budget.api import approximate_kernel as approximate_kernel
from ._budget.result import Approximation as Approximation
from ._complete.api import complete as complete
from ._complete.result import Completion as Completion
from ._diagnose.api import diagnose as diagnose
from ._diagnose.result import Diagnosis as Diagnosis
from ._errors import ConvergenceWarning as ConvergenceWarning
from ._errors import DataWarning as DataWarning
from ._errors import GramsmithError as GramsmithError
from ._errors import InfeasibleError as InfeasibleError
from ._errors import InputError as InputError
from ._io import read_matrix as read_matrix
from ._io import write_matrix as write_matrix
from ._learn.decompositions import kernel_eigh as kernel_eigh
from ._learn.decompositions import kernel_svd as kernel_svd
from ._learn.kernelizable import check_kernelizable as check_kernelizable
from ._load import load as load
from ._repair.api import nearest_correlation as nearest_correlation
from ._repair.api import nearest_psd as nearest_psd
from ._repair.api import verify as verify
from ._repair.entry_range.api import entry_range as entry_range
from ._repair.proof.verification import Verification as Verification
from ._repair.result import Repair as Repair
from ._results import Status as Status

__version__: str
