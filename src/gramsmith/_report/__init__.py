"""Self-contained HTML pages that explain a diagnosis or a result. They need no Matplotlib and run no script."""

from gramsmith._report.page import Provenance
from gramsmith._report.reports import completion_report, diagnosis_report, repair_report

__all__ = ["Provenance", "completion_report", "diagnosis_report", "repair_report"]
