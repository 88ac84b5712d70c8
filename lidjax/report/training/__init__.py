"""The report on a set of training runs."""

from lidjax.report.training.sections import flag_notes, training_sections

__all__ = ["flag_notes", "training_sections"]
