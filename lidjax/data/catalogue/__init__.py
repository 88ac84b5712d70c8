"""The datasets that load by name, their publishers' formats, and downloads."""

from lidjax.data.catalogue.entries import CATALOGUE

__all__ = ["CATALOGUE"]
