"""In a checkout, makes the top-level configs/ folder importable as `lidjax.configs`."""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent.parent / "configs")]
