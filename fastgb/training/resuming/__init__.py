"""Going on after a crash, from a `Checkpoint` or when Dask loses a worker.

A fit is repeatable, so only its trees need keeping (`journal.py`). It simply starts again, and each run passes its rows
through the recorded trees instead of growing them (`replay.py`). Scores, histories and best rounds follow from those.
"""
