"""Makes an Edge shard's writes durable without stopping searches.

Edge's `flush` syncs some hundred files and holds the GIL meanwhile, for a third of a second on a slow disk. But
Edge replays its log when it loads a shard, so it is enough to sync that, which Python does without the GIL.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

from plait_core.disk import sync

# Bounds what a load has to replay, and what Edge keeps in memory.
_POINTS_PER_FLUSH = 10_000
# A flush that is put off must not meet a full disk.
_AMPLE_BYTES = 1_000_000_000


class ShardLog:
    def __init__(self, shard: Path) -> None:
        self._folder = shard / "wal"
        self._unflushed = 0
        self._closed: set[Path] = set()

    def secure(self, points: int) -> bool:
        """Call after a write, while no other can start. If false, the caller has to flush the shard instead."""
        self._unflushed += points
        # Only Linux promises that syncing a file takes in what was written through a map of it.
        if sys.platform != "linux" or self._unflushed >= _POINTS_PER_FLUSH or self._is_short_of_room():
            self._unflushed = 0
            return False
        files = set(self._folder.iterdir())
        for path in (*(files - self._closed), self._folder):
            with suppress(FileNotFoundError):  # The next segment is prepared under a passing name.
                sync(path)
        self._closed = {path for path in files if path.name.startswith("closed-")}
        return True

    def _is_short_of_room(self) -> bool:
        return shutil.disk_usage(self._folder).free < _AMPLE_BYTES
