"""A model's evaluation on a user's data, as one HTML page that needs no network and no script."""

from sdgad_train.report.page import write_report

__all__ = ["write_report"]
