"""Collections that are never closed."""

import gc
from unittest.mock import patch

import plait
from plait import opening


def test_the_garbage_collector_closes_no_collection(tmp_path):
    """It may run while another is being opened, and would then wait for a lock that its own thread holds."""
    before = set(opening._unclosed)
    plait.open(tmp_path)
    with patch.object(opening, "_folders_lock") as lock:
        gc.collect()
    assert not lock.mock_calls
    (forgotten,) = opening._unclosed - before
    forgotten.close()
    assert (opening._unclosed, tmp_path in opening._folders) == (before, False)
