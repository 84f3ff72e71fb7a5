"""A list of stages for a team to run without returning to Python in between."""

from collections.abc import Callable, Sequence

import numpy as np

from fastgb.runtime.compiler import MAX_ARGUMENTS, Kernel
from fastgb.runtime.structs import Struct, address_of

# A program is a table with one call on each line. A line with no function jumps to NEXT if its count is not zero.
FUNCTION, COUNT_ADDRESS, COUNT, NEXT, N_STRUCTS, ARGUMENTS = range(6)
PAUSE = -1  # in place of a function
LINE = ARGUMENTS + MAX_ARGUMENTS

Call = tuple[Kernel, *tuple[Struct, ...]]
Count = int | tuple[Struct, str]  # a number, or a field that is read when the stage starts


class Stage:
    """Tasks that may run side by side. A task makes all the calls in order, while its data is in cache."""

    def __init__(self, n_tasks: Count, *calls: Call) -> None:
        self.n_tasks, self.calls = n_tasks, calls


class Pause:
    """Return to Python, to call a function."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function


class Repeat:
    """Run the stages again and again while a field is not zero."""

    def __init__(self, condition: tuple[Struct, str], *stages: Stage | Pause) -> None:
        self.condition, self.stages = condition, stages


Part = Stage | Pause | Repeat


class Program:
    def __init__(self, *parts: Part) -> None:
        self.parts = parts  # keeps the structs alive
        self._lines: list[list[int]] = []
        self.pauses: dict[int, Callable[[], object]] = {}  # by line
        for part in parts:
            if not isinstance(part, Repeat):
                self._add_stage(part)
                continue
            entry = self._add_line(1, 0)
            body = len(self._lines)
            for stage in part.stages:
                self._add_stage(stage)
            entry[NEXT] = len(self._lines)
            self._add_line(part.condition, body)
        self.lines = np.array(self._lines, np.int64).reshape(-1, LINE)
        self.address = address_of(self.lines)

    def _add_line(self, count: Count, next_line: int, function: int = 0, structs: Sequence[Struct] = ()) -> list[int]:
        counting = (count[0].address_of(count[1]), 0) if isinstance(count, tuple) else (0, count)
        arguments = [struct.address for struct in structs] + [0] * (MAX_ARGUMENTS - len(structs))
        self._lines.append([function, *counting, next_line, len(structs), *arguments])
        return self._lines[-1]

    def _add_stage(self, stage: Stage | Pause) -> None:
        if isinstance(stage, Pause):
            self.pauses[len(self._lines)] = stage.function
            self._add_line(0, 0, PAUSE)
            return
        next_line = len(self._lines) + len(stage.calls)
        for kernel, *structs in stage.calls:
            self._add_line(stage.n_tasks, next_line, kernel.address, structs)
