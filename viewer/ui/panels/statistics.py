"""Shows what the last frame drew and cost."""

from viewer.app.application import Application
from viewer.reports.status import compute_frame_statistics
from viewer.ui import widgets


def draw_panel(app: Application) -> None:
    statistics, device = compute_frame_statistics(app.viewport), app.engine.resources.gpu.device
    counts = {"Points": statistics.points, "Splats": statistics.splats, "Triangles": statistics.triangles}
    fallback_text = f", {statistics.fallback_tiles:,} fallback" if statistics.fallback_tiles else ""
    budget = app.engine.cache_budget.resolve_megabytes(app.settings.gpu_memory)
    rows = {
        "Frame": f"{app.pacer.frame_seconds * 1000:.0f} ms",
        **{kind: f"{count:,}" for kind, count in counts.items() if count},
        "Tiles": f"{statistics.tiles:,}{fallback_text}",
        "Shadow only": f"{statistics.shadow_only_tiles:,}",
        "Cascades": f"{statistics.cascades}",
        "Cache": f"{statistics.cache_bytes / 2**20:,.0f} of {budget:,.0f} MB",
        "Rasteriser": device.rasterizer,
    }
    widgets.draw_table(rows, label_ems=6.3)
    widgets.draw_note(device.name)
