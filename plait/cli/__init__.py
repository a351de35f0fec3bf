"""The `plait` command. Each module beside this one registers a group of commands."""

import gc
import os

# A search's matrices are small. NumPy's threads would spin after each, and take the cores from the next search.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# What the imports make lives to the end, so looking for garbage in it, now or later, only slows a short command.
gc.disable()
try:
    from plait.cli import (  # noqa: F401
        adapting,
        agents,
        auditing,
        backups,
        documents,
        evaluation,
        operating,
        operations,
        reindexing,
        searching,
        serving,
        sweeping,
        syncing,
        tuning,
        usage,
        verifying,
    )
    from plait.cli.app import main
finally:
    gc.freeze()
    gc.enable()

__all__ = ["main"]
