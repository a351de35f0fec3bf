"""What importing the package and the command line does to a process."""

import subprocess
import sys

import plait

_START = """
import gc, sys, plait
assert not {"numpy", "sqlalchemy", "pydantic"} & set(sys.modules)
import plait.cli
assert gc.isenabled() and not {"httpx", "fastapi", "onnxruntime", "torch"} & set(sys.modules)
"""


def test_every_public_name_can_be_had():
    assert set(plait.__all__) <= set(dir(plait))
    assert [name for name in plait.__all__ if not hasattr(plait, name)] == []
    assert not hasattr(plait, "opne")


def test_starting_imports_no_more_than_it_needs_and_leaves_the_collector_on():
    subprocess.run([sys.executable, "-c", _START], check=True)
