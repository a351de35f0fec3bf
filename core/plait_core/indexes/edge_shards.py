"""An Edge index's folder. It holds the shard in use, a file that names it, and at times a draft of the next."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from plait_core.disk import sync

_POINTER = "current"
_NONE_YET = b"none yet"
_GRAPH_DIGEST = "graph.sha256"
_VERSION_BYTES = 8
_HOLE = bytes(1 << 18)
_SHARD_NAME = re.compile("shard-[0-9a-f]{8}")


def reserve(folder: Path) -> None:
    _write_durably(folder / _POINTER, _NONE_YET)


def is_unmade(folder: Path) -> bool:
    """Missing, or left by a crash before its first shard was whole. Anything else is in use, or damaged."""
    try:
        return (folder / _POINTER).read_bytes() == _NONE_YET
    except OSError:
        return not folder.exists()


def new_shard(folder: Path) -> Path:
    shard = folder / f"shard-{secrets.token_hex(4)}"
    shard.mkdir()
    return shard


def current_shard(folder: Path) -> Path:
    name = (folder / _POINTER).read_text(errors="replace")
    if not _SHARD_NAME.fullmatch(name) or not any((folder / name / "segments").iterdir()):
        raise ValueError(f"{folder / _POINTER} names no shard")
    return folder / name


def sync_all(shard: Path) -> None:
    for path in (*shard.rglob("*"), shard):
        with suppress(FileNotFoundError):  # The log's next segment is prepared under a passing name.
            sync(path)


def copy_files(shard: Path, draft: Path, pulse: Callable[[], object]) -> None:
    """Most of Edge's files are largely holes, and stay so."""
    for folder, _, names in os.walk(shard):
        (target := draft / Path(folder).relative_to(shard)).mkdir(exist_ok=True)
        for name in (name for name in names if not name.startswith("tmp-")):  # The log's next segment, half made.
            with Path(folder, name).open("rb") as source, (target / name).open("wb") as copy:
                while chunk := source.read(len(_HOLE)):
                    pulse()
                    if chunk == _HOLE:
                        copy.seek(len(chunk), os.SEEK_CUR)
                    else:
                        copy.write(chunk)
                copy.truncate()


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def make_current(shard: Path) -> None:
    """Atomic and durable, so that a crash leaves either shard in use, whole."""
    draft = shard.with_name(f"{_POINTER}.new")
    _write_durably(draft, shard.name.encode())
    draft.replace(shard.with_name(_POINTER))
    with suppress(PermissionError):  # Windows cannot open a folder.
        sync(shard.parent)


def _graph_digest(shard: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(shard.glob("segments/*/vector_index/*.bin")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()


def seal_graph(shard: Path) -> None:
    """A graph never changes once it is built, and a damaged one would only give worse answers."""
    _write_durably(shard / _GRAPH_DIGEST, _graph_digest(shard))


def check_graph(shard: Path) -> None:
    if (shard / _GRAPH_DIGEST).exists() and (shard / _GRAPH_DIGEST).read_bytes() != _graph_digest(shard):
        raise ValueError("its HNSW graph fails its checksum")


def points_outside_graph(shard: Path) -> int:
    """As of the last flush. Edge's own figure misses those that left the graph when they were written again."""
    return sum(path.stat().st_size for path in shard.glob("segments/*/mutable_id_tracker.versions")) // _VERSION_BYTES


def other_shards(shard: Path) -> list[Path]:
    return [each for each in shard.parent.glob("shard-*") if each != shard]


def is_current(shard: Path) -> bool:
    return shard.with_name(_POINTER).read_text(errors="replace") == shard.name


def discard_unless_current(shard: Path) -> None:
    with suppress(OSError):
        if not is_current(shard):
            shutil.rmtree(shard, ignore_errors=True)
