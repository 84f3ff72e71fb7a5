"""Users' text drawn as it is written: never as mathematics, and in a font that has its letters."""

from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.ft2font import FT2Font


def plain(*texts: str) -> dict[str, Any]:
    """The properties of a `Text` that shows any of these."""
    usual_font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    code_points = {ord(letter) for letter in "".join(texts) if letter != "\n"}
    lacking = {point for point in code_points if not usual_font.get_char_index(point)}
    fallbacks = _families_with(lacking) if lacking else []
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *fallbacks]}


def _families_with(lacking: set[int]) -> list[str]:
    """Installed families that together have these code points, as far as any do."""
    families = []
    for family, path in _installed_fonts():
        if found := lacking & _letters_in(path):
            families.append(family)
            lacking = lacking - found
        if not lacking:
            break
    return families


@cache
def _installed_fonts() -> list[tuple[str, str]]:
    """Families and their files, upright sans-serif ones first."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # matplotlib lists fonts only once, and cannot read them all
            manager.addfont(path)
    # LastResort claims every letter, and draws each as a box.
    fonts = [font for font in manager.ttflist if not font.name.replace(" ", "").strip(".").startswith("LastResort")]
    fonts.sort(key=lambda font: (font.style != "normal", font.weight != 400, "Sans" not in font.name, font.name))
    return [(font.name, font.fname) for font in fonts]


@cache
def _letters_in(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except OSError, RuntimeError:  # removed since it was listed
        return frozenset()
