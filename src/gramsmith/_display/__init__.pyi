from .heat import shown_positions as shown_positions
from .plots import plot_change as plot_change
from .plots import plot_matrix as plot_matrix
from .summary import Displayed as Displayed
from .summary import Summary as Summary
from .summary import Table as Table
from .summary import summary_of as summary_of
from .text import counted as counted
