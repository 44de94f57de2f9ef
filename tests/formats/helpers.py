"""Reads content as a worker thread does, and returns it with its diagnostics."""

import numpy as np

from tests.builders import read_source_file
from viewer.core import diagnostics
from viewer.formats.content import read_content
from viewer.formats.tiles import InheritedState


def read_with_diagnostics(directory, data, name="content"):
    """Write `data` to `name` in `directory`. Return its content, and the failures and violations logged."""
    (directory / name).write_bytes(data)
    with diagnostics.collect_diagnostics(strict=True) as log, np.errstate(all="ignore"):
        return read_content(read_source_file(directory / name), InheritedState()), log


def get_causes(log):
    return [failure.cause for failure in log.failures]
