"""A list of stages for a `ThreadPool` to run without returning to Python in between.

A program is built once and may run many times. It is stored as a table of int64, which `scheduler.py` walks. A stage
has a line for each of its calls, and a loop is made of jumps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastgb.runtime.compiler import MAX_ARGUMENTS, Kernel
from fastgb.runtime.structs import Struct, address_of

# The fields of a line.
FUNCTION = 0  # a kernel's address, or `JUMP` or `PAUSE`
COUNT_ADDRESS = 1  # where to read the count, or 0 if it is fixed
COUNT = 2  # the stage's number of tasks, or a jump's condition
NEXT = 3  # the line after the stage, or a jump's target
N_STRUCTS = 4
ARGUMENTS = 5  # from here on, the addresses of the structs
LINE_LENGTH = ARGUMENTS + MAX_ARGUMENTS

JUMP = 0  # go to `NEXT` if the count is not zero
PAUSE = -1

Call = tuple[Kernel, *tuple[Struct, ...]]  # a kernel, and the structs that it is given
Count = int | tuple[Struct, str]  # a number, or a field that is read when the stage starts


class Stage:
    """Tasks that may run side by side. A task makes all the calls in order, while its data is in cache."""

    def __init__(self, n_tasks: Count, *calls: Call) -> None:
        self.n_tasks = n_tasks
        self.calls = calls


@dataclass
class Pause:
    """Return to Python, to call a function."""

    function: Callable[[], object]


class Repeat:
    """Run the stages again and again while a field is not zero. It is tested before the first pass too."""

    def __init__(self, condition: tuple[Struct, str], *stages: Stage | Pause) -> None:
        self.condition = condition
        self.stages = stages


Instruction = Stage | Pause | Repeat


class Program:
    """Parts that run in order: all tasks of one stage end before the next begins. Making it compiles its kernels."""

    def __init__(self, *instructions: Instruction) -> None:
        self.instructions = instructions  # keeps the structs alive
        self._lines: list[list[int]] = []
        self.pauses: dict[int, Callable[[], object]] = {}  # by line
        for instruction in instructions:
            self._add(instruction)
        self.lines = np.array(self._lines, np.int64).reshape(-1, LINE_LENGTH)
        self.address = address_of(self.lines)

    def _add(self, instruction: Instruction) -> None:
        if isinstance(instruction, Repeat):
            self._add_loop(instruction)
        elif isinstance(instruction, Pause):
            self.pauses[len(self._lines)] = instruction.function
            self._add_line(PAUSE)
        else:
            next_line = len(self._lines) + len(instruction.calls)
            for kernel, *structs in instruction.calls:
                self._add_line(kernel.address, instruction.n_tasks, next_line, structs)

    def _add_loop(self, loop: Repeat) -> None:
        """The test comes after the body, and the loop is entered by a jump to the test."""
        entry = self._add_line(JUMP, count=1)
        body = len(self._lines)
        for stage in loop.stages:
            self._add(stage)
        entry[NEXT] = len(self._lines)
        self._add_line(JUMP, loop.condition, body)

    def _add_line(self, function: int, count: Count = 0, then: int = 0, structs: Sequence[Struct] = ()) -> list[int]:
        line = [0] * LINE_LENGTH
        line[FUNCTION] = function
        if isinstance(count, tuple):
            owner, field = count
            line[COUNT_ADDRESS] = owner.address_of(field)
        else:
            line[COUNT] = count
        line[NEXT] = then
        line[N_STRUCTS] = len(structs)
        line[ARGUMENTS : ARGUMENTS + len(structs)] = [struct.address for struct in structs]
        self._lines.append(line)
        return line
