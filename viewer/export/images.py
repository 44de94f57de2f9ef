"""Renders the fully loaded image of a viewport, with its legends."""

from viewer.core.arrays import Array
from viewer.core.tasks import TaskSteps
from viewer.engine.viewport import Viewport
from viewer.reports.legend import list_legends


def render_image(viewport: Viewport) -> TaskSteps[Array]:
    """Return RGBA bytes of shape (height, width, 4), with the top row first."""
    yield from viewport.load_view()
    viewport.draw_frame()
    return (yield from resolve_image(viewport))


def resolve_image(viewport: Viewport) -> TaskSteps[Array]:
    """Return the frame that was just drawn, supersampled and with legends as the settings say."""
    image = yield from viewport.resolve_image()
    if not (viewport.settings.legend and (legends := list_legends(viewport))):
        return image
    from viewer.export.legend_overlay import draw_legends  # Pillow's text drawing is slow to import.

    return draw_legends(image, legends)
