"""Reports: a self-contained page that explains a result, and a workbook that records it. Neither needs Matplotlib."""

from gramsmith._report.provenance import Provenance
from gramsmith._report.writing import report, write_report

__all__ = ["Provenance", "report", "write_report"]
