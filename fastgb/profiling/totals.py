"""Running totals of the event log, by kernel, so that a profile need not keep the events."""

from collections import defaultdict

import numpy as np
import pandas as pd

from fastgb.runtime.compiler import KERNEL_NAMES
from fastgb.runtime.events import END, KERNEL, N_THREADS, PROGRAM, STAGE, START, WORK
from fastgb.runtime.structs import Array

TOTALS = ["calls", "work", "busy", "seconds", "idle"]


class KernelTotals:
    """`busy` is summed over threads. `seconds` and `idle` are means over a pool's threads: parts of wall time."""

    def __init__(self) -> None:
        self.program_seconds = 0.0
        self._totals: defaultdict[str, Array] = defaultdict(lambda: np.zeros(len(TOTALS)))

    def add(self, events: Array) -> None:
        """Add the `[event][field]` array of some whole programs."""
        is_program = events[:, KERNEL] == PROGRAM
        programs = events[is_program]
        calls = events[~is_program]
        self.program_seconds += (programs[:, END] - programs[:, START]).sum() / 1e9
        program_of_call = np.cumsum(is_program)[~is_program]  # a program's event comes after its calls
        busy = np.maximum(calls[:, END] - calls[:, START], 1) / 1e9  # a coarse clock may not have moved
        seconds = busy / programs[program_of_call, N_THREADS]
        idle = _idle_seconds(calls, seconds, programs[program_of_call, START])

        kernel_of_call, addresses = pd.factorize(calls[:, KERNEL])
        amounts = (np.ones(len(calls)), calls[:, WORK], busy, seconds, idle)  # in the order of `TOTALS`
        sums = np.column_stack([np.bincount(kernel_of_call, amount) for amount in amounts])
        for address, kernel_sums in zip(addresses, sums, strict=True):
            self._totals[KERNEL_NAMES[address]] += kernel_sums

    def to_frame(self) -> pd.DataFrame:
        """A row for each kernel's name, with the columns `TOTALS`."""
        return pd.DataFrame(list(self._totals.values()), index=list(self._totals), columns=TOTALS, dtype=float)


def _idle_seconds(calls: Array, seconds: Array, program_starts: Array) -> Array:
    """Each call's share of the time that the calls of its stage leave unfilled. All arguments are `[call]`.

    A stage lasts from the end of the one before, or from the start of its program, to the end of its last call.
    """
    is_first = np.diff(calls[:, STAGE], prepend=-1) != 0
    firsts = np.flatnonzero(is_first)
    stage_of_call = np.cumsum(is_first) - 1
    ends = np.maximum.reduceat(calls[:, END], firsts)
    starts = np.maximum(np.append(0, ends)[:-1], program_starts[firsts])
    elapsed_over_filled = (ends - starts) / 1e9 / np.bincount(stage_of_call, seconds)
    return seconds * np.maximum(elapsed_over_filled - 1, 0)[stage_of_call]
