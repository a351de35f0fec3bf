"""Collections that are never closed."""

import gc
import subprocess
import sys
from unittest.mock import patch

import plait
from plait import opening

AT_EXIT = """
import atexit, sys
import plait

atexit.register(lambda: print(docs.status().documents, len(plait.opening._folders)))
docs = plait.open(sys.argv[1])
"""


def test_a_forgotten_collection_is_closed_by_the_next_open_and_not_by_the_garbage_collector(tmp_path):
    """That may run while another is being opened, and would then wait for a lock that its own thread holds."""
    plait.open(tmp_path)
    with patch.object(opening, "_folders_lock") as lock:
        gc.collect()
    assert not lock.mock_calls
    with plait.open(tmp_path, max_backlog=5) as docs:
        assert docs.settings.max_backlog == 5
    assert tmp_path not in opening._folders


def test_a_programs_own_exit_handler_can_still_use_a_collection(tmp_path):
    done = subprocess.run([sys.executable, "-c", AT_EXIT, tmp_path], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("0 1\n", "")
