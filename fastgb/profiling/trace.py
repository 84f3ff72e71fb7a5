"""A timeline of calls in Chrome's trace format, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from fastgb.runtime.compiler import KERNEL_NAMES
from fastgb.runtime.events import END, KERNEL, PROGRAM, STAGE, START, TASK, THREAD, WORK
from fastgb.runtime.structs import Array

MAX_EVENTS = 500_000  # some 70 MB of text


class Trace:
    """Keeps the first `MAX_EVENTS` events, and counts the rest."""

    def __init__(self) -> None:
        self._kept: list[Array] = []
        self._n_events = 0

    def add(self, events: Array) -> None:
        if self._n_events < MAX_EVENTS:
            self._kept.append(events[: MAX_EVENTS - self._n_events].copy())
        self._n_events += len(events)

    def _entries(self, origin: int, finish: int) -> Iterator[dict[str, Any]]:
        def interval(name: str, start: int, end: int, thread: int, **details: int) -> dict[str, Any]:
            times = {"ts": (start - origin) / 1e3, "dur": (end - start) / 1e3}  # in microseconds
            return {"name": name, "ph": "X", "pid": 1, "tid": thread + 1, **times, "args": details}

        cut_note = f" (the first {MAX_EVENTS:,} of {self._n_events:,} events)" if self._n_events > MAX_EVENTS else ""
        yield {"name": "process_name", "ph": "M", "pid": 1, "args": {"name": "fastgb"}}
        yield interval(f"fit{cut_note}", origin, finish, 0)
        for events in self._kept:
            columns = events[:, [KERNEL, START, END, THREAD, WORK, STAGE, TASK]]
            for kernel, start, end, thread, work, stage, task in columns.tolist():
                if kernel == PROGRAM:
                    yield interval("program", start, end, thread)
                else:
                    yield interval(KERNEL_NAMES[kernel], start, end, thread, work=work, stage=stage, task=task)

    def write(self, file: TextIO, start: int, end: int) -> None:
        """Write the JSON, an entry at a time. `start` and `end` are those of the fit, in nanoseconds."""
        file.write('{"displayTimeUnit": "ns", "traceEvents": [')
        separator = "\n"
        for entry in self._entries(start, end):
            file.write(separator + json.dumps(entry))
            separator = ",\n"
        file.write("\n]}\n")
