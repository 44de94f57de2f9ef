"""`tileview devices`: lists the OpenGL devices."""

from viewer.cli.console import print_report


def print_devices() -> None:
    """List the OpenGL devices that --device can choose."""
    from viewer.gpu.context import list_devices

    print_report(
        [f"{index}  {device.name}  ({device.rasterizer})" for index, device in list_devices().items()]
    )
