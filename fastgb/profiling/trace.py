"""A timeline of calls in Chrome's trace format, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from fastgb.runtime.compiler import KERNEL_NAMES
from fastgb.runtime.events import END, KERNEL, PROGRAM, STAGE, START, TASK, THREAD, WORK
from fastgb.runtime.structs import Array

MAX_EVENTS = 500_000  # some 70 MB of text


class Trace:
    def __init__(self) -> None:
        self._batches: list[Array] = []
        self._n_events = 0

    def add(self, events: Array) -> None:
        if self._n_events < MAX_EVENTS:
            self._batches.append(events[: MAX_EVENTS - self._n_events].copy())
        self._n_events += len(events)

    def _entries(self, origin: int, finish: int) -> Iterator[dict[str, Any]]:
        def span(name: str, start: int, end: int, thread: int, **details: int) -> dict[str, Any]:
            times = {"ts": (start - origin) / 1e3, "dur": (end - start) / 1e3}
            return {"name": name, "ph": "X", "pid": 1, "tid": thread + 1, **times, "args": details}

        cut = f" (the first {MAX_EVENTS:,} of {self._n_events:,} events)" if self._n_events > MAX_EVENTS else ""
        yield {"name": "process_name", "ph": "M", "pid": 1, "args": {"name": "fastgb"}}
        yield span(f"fit{cut}", origin, finish, 0)
        for batch in self._batches:
            columns = batch[:, [KERNEL, START, END, THREAD, WORK, STAGE, TASK]]
            for kernel, start, end, thread, work, stage, task in columns.tolist():
                if kernel == PROGRAM:
                    yield span("program", start, end, thread)
                else:
                    yield span(KERNEL_NAMES[kernel], start, end, thread, work=work, stage=stage, task=task)

    def write(self, file: TextIO, start: int, end: int) -> None:
        file.write('{"displayTimeUnit": "ns", "traceEvents": [')
        for number, entry in enumerate(self._entries(start, end)):
            file.write(("," if number else "") + "\n" + json.dumps(entry))
        file.write("\n]}\n")
