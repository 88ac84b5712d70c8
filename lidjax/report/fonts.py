"""The fonts of the figures."""

import functools
import io
import string
from pathlib import Path
from typing import TYPE_CHECKING

from lidjax.data.disk.atomic import write_atomically
from lidjax.data.disk.cache import cache_folder, content_hash

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_USUAL_FONT = "DejaVu Sans"
_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Zen Hei",
    "Microsoft YaHei",
    "Arial Unicode MS",
)
_COMMON_CHARACTERS = frozenset(string.printable + "−–±×·²…λ")


@functools.cache
def font_families() -> list[str]:
    from matplotlib.font_manager import fontManager

    installed = set(fontManager.get_font_names())
    return [_USUAL_FONT, *(name for name in _FALLBACK_FONTS if name in installed), "sans-serif"]


def use_small_font(canvas: "Figure") -> None:
    """Sets plain text in a copy of its font that has only the common characters. It looks the same.

    Each PDF embeds a subset of its fonts, and to cut that from a whole font takes a third of the
    figure's time. The figure must have been drawn, since its ticks have no text before.
    """
    from matplotlib.font_manager import findfont
    from matplotlib.text import Text

    for text in canvas.findobj(Text):
        if text.get_text() and _COMMON_CHARACTERS.issuperset(text.get_text()):
            font = text.get_fontproperties()
            if copy := _small_copy(str(findfont(font)), cache_folder()):
                font.set_file(copy)


def prepare_small_font() -> None:
    """Makes the copy of the usual font now, for a caller who has time to spare."""
    from matplotlib.font_manager import FontProperties, findfont

    _small_copy(str(findfont(FontProperties(family=[_USUAL_FONT]))), cache_folder())


@functools.cache
def _small_copy(font_file: str, cache: Path) -> Path | None:
    """Each process writes it anew, so a damaged file is never read. None if it cannot."""
    from fontTools import subset

    options = subset.Options(glyph_names=True, legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["FFTM"]  # A time stamp, of which fontTools would warn.
    subsetter, stream = subset.Subsetter(options), io.BytesIO()
    subsetter.populate(unicodes=map(ord, _COMMON_CHARACTERS))
    with subset.load_font(font_file, options) as font:
        subsetter.subset(font)
        font.save(stream)
    path = cache / "fonts" / f"{content_hash(stream.getvalue())}.ttf"
    try:
        with write_atomically(path) as temporary:
            temporary.write_bytes(stream.getvalue())
    except OSError:  # Without a cache, only time is lost.
        return None
    return path
