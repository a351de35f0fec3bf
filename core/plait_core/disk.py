"""Getting things onto the disk, and finding it full."""

import os
from pathlib import Path

from plait_core.errors import Unavailable


class DiskFull(Unavailable):
    """An outage like any other: nothing is at fault, and work goes on once there is room."""

    code = "disk_full"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
