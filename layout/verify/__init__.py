"""Check the model against a real torch: its headers, its library and its live tensors."""

from layout.verify.result import CheckResult, Mismatch, Report
from layout.verify.run import verify

__all__ = ["CheckResult", "Mismatch", "Report", "verify"]
