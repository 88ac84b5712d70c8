"""Moved to `lidjax.runs.training`."""

from lidjax.runs.training import fit_jobs as fit_jobs
