"""A font for the characters that Matplotlib's own lacks, such as Chinese ones."""

import functools
from collections.abc import Sequence
from typing import Any


def make_legible(figure: Any, more: Sequence[Any] = ()) -> None:
    """Add fallback fonts to the figure's non-ASCII texts, and to those in `more`."""
    from matplotlib.text import Text

    # The artists of the axes alone: listing a figure's would first lay out every tick.
    for axes in figure.axes:
        texts = [axes.title, axes.xaxis.label, axes.yaxis.label, *more]
        texts += axes.get_legend().findobj(Text) if axes.get_legend() else []
        for text in [text for text in texts if not text.get_text().isascii()]:
            text.set_fontfamily([*text.get_fontfamily(), *_families(text.get_text())])


@functools.cache
def _families(text: str) -> list[str]:
    from matplotlib import font_manager

    own = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = set(map(ord, text)) - own.get_charmap().keys()
    families: list[str] = []
    # From the disk, as Matplotlib's list leaves out what was installed since its first use.
    for path in sorted(font_manager.findSystemFonts(), key=_is_fancy) if missing else []:
        try:
            font = font_manager.get_font(path)
            if missing and (found := missing & font.get_charmap().keys()) and "Last" not in font.family_name:
                font_manager.fontManager.addfont(path)
                missing = missing - found
                families.append(font.family_name)
        except (OSError, RuntimeError):  # a damaged font, or one of bitmaps alone
            continue
    return families


def _is_fancy(path: str) -> tuple[bool, str]:
    return any(word in path.lower() for word in ("bold", "light", "thin", "black", "serif")), path
