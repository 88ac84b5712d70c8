"""In a checkout, makes the top-level experiments/ folder importable as `lidjax.experiments`."""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent.parent / "experiments")]
