"""The boundary: whatever the user passed becomes float64 values, with NaN for unknown, and their labels."""

from gramsmith._inputs.absent import with_absent
from gramsmith._inputs.arguments import check_choice, check_flag, check_integer, check_number, check_positive
from gramsmith._inputs.labels import aligned, entry_name, features_with_labels, label_of, list_names, with_labels
from gramsmith._inputs.matrices import as_companion, as_square, as_symmetric, as_weight_matrix, require_finite
from gramsmith._inputs.symmetry import symmetrized
from gramsmith._inputs.tables import as_real, axes_of, first_entry, is_frame, is_series, round_off_of, unwrapped
