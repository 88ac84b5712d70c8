"""Hooks for mkdocs: the home page is the README, and the API pages come from `__all__`."""

import importlib
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

_README = Path(__file__).parent.parent / "README.md"
_API_MARKER = re.compile(r"<!-- api ([\w.]+) -->")
# A prompt, and all the lines up to the next blank one.
_EXAMPLE = re.compile(r"^( *)>>> .*(\n.+)*", re.MULTILINE)


def on_files(files: Files, config: Any) -> Files:
    """Adds the README as the home page, with its links made relative to docs/."""
    text = _README.read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replaces `<!-- api MODULE -->` by an entry for each public name of that module."""
    return _API_MARKER.sub(lambda match: _entries(match[1]), markdown)


def _entries(module_name: str) -> str:
    module = importlib.import_module(module_name)
    public = [getattr(module, name) for name in sorted(module.__all__, key=str.lower)]
    return "\n\n".join(f"::: {item.__module__}.{item.__qualname__}" for item in public)


class FenceExamples(griffe.Extension):
    """Marks `>>>` examples as code, since Markdown would read them as nested quotations."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is not None:
            obj.docstring.value = _EXAMPLE.sub(r"\1```pycon\n\g<0>\n\1```", obj.docstring.value)
