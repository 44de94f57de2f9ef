"""Draws legends into an exported image, so that it can be read without the window."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from viewer.core.arrays import Array, Floats
from viewer.core.errors import escape_control_characters
from viewer.reports.legend import MAX_TITLE_LENGTH, Legend
from viewer.style import palettes

_MIN_IMAGE_WIDTH, _MIN_IMAGE_HEIGHT = 320, 200
_SWATCH_ROW_EMS = 1.4


def draw_legends(pixels: Array, legends: list[Legend]) -> Array:
    """Return `pixels` with `legends` stacked upwards from the bottom right corner, if they can fit."""
    height, width = pixels.shape[:2]
    if not legends or width < _MIN_IMAGE_WIDTH or height < _MIN_IMAGE_HEIGHT:
        return pixels
    em = max(min(height // 48, width // 40), 9)
    image, bottom = Image.fromarray(pixels), height - em
    for legend in legends:
        panel = _render_panel(legend, em, max_row_count=max(int((bottom / em - 4) / _SWATCH_ROW_EMS), 1))
        image.alpha_composite(panel, (max(width - em - panel.width, 0), max(bottom - panel.height, 0)))
        bottom -= panel.height + em // 2
    return np.array(image)


def _render_panel(legend: Legend, em: int, max_row_count: int) -> Image.Image:
    """Return an image of `legend` in a font of `em` pixels, with at most `max_row_count` swatch rows."""
    font, title = ImageFont.load_default(em), escape_control_characters(legend.title)[:MAX_TITLE_LENGTH]
    rows: list[tuple[str, Floats | None]] = list(legend.swatches.items())
    if len(rows) > max_row_count:
        rows[max_row_count - 1 :] = [(f"and {len(rows) - max_row_count + 1} more", None)]
    text_widths = [font.getlength(title), *(font.getlength(label) + 1.5 * em for label, _ in rows)]
    width = math.ceil(max(*text_widths, 0 if legend.ramp is None else 14 * em))
    body_ems = _SWATCH_ROW_EMS * len(rows) if legend.ramp is None else 2.4
    panel = Image.new("RGBA", (width + 2 * em, round((2.4 + body_ems) * em)))
    draw = ImageDraw.Draw(panel)
    draw.rounded_rectangle((0, 0, panel.width - 1, panel.height - 1), em // 3, fill="#161a22")
    draw.text((em, em // 2), title, "white", font)
    for row, (label, color) in enumerate(rows):
        top = round((2.1 + row * _SWATCH_ROW_EMS) * em)
        if color is not None:
            draw.rounded_rectangle(
                (em, top, 2 * em, top + em), em // 5, fill=tuple(_to_bytes(color).tolist())
            )
        draw.text((2.5 * em, top + em / 2), label, "white", font, "lm")
    if legend.ramp is not None:
        ramp = _to_bytes(palettes.interpolate_stops(legend.ramp, width))
        panel.paste(Image.fromarray(np.tile(ramp, (em, 1, 1))), (em, 2 * em))
        for fraction, label in legend.ticks:
            anchor = "la" if fraction == 0 else "ra" if fraction == 1 else "ma"
            draw.text((em + fraction * width, 3.2 * em), label, "white", font, anchor)
    return panel


def _to_bytes(colors: Floats) -> Array:
    return np.rint(colors * 255).astype(np.uint8)
