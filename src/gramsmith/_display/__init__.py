"""How results look. Everything here takes arrays and plain values, and knows no result class."""

from gramsmith._display.heat import shown_positions
from gramsmith._display.plots import plot_change, plot_matrix
from gramsmith._display.summary import Displayed, Summary, Table, summary_of
from gramsmith._display.text import counted

__all__ = ["Displayed", "Summary", "Table", "counted", "plot_change", "plot_matrix", "shown_positions", "summary_of"]
