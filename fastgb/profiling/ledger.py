"""Running totals of the event log, by kernel."""

from collections import defaultdict

import numpy as np
import pandas as pd

from fastgb.runtime.compiler import KERNEL_NAMES
from fastgb.runtime.events import END, KERNEL, N_THREADS, PROGRAM, STAGE, START, WORK
from fastgb.runtime.structs import Array

TOTALS = ["calls", "work", "busy", "seconds", "idle"]


class Ledger:
    """`busy` is summed over threads. `seconds` and `idle` are means over a team's threads: parts of wall time."""

    def __init__(self) -> None:
        self.program_seconds = 0.0
        self._totals: defaultdict[str, Array] = defaultdict(lambda: np.zeros(len(TOTALS)))

    def add(self, events: Array) -> None:
        is_program = events[:, KERNEL] == PROGRAM
        programs, calls = events[is_program], events[~is_program]
        self.program_seconds += (programs[:, END] - programs[:, START]).sum() / 1e9
        program = np.cumsum(is_program)[~is_program]
        busy = np.maximum(calls[:, END] - calls[:, START], 1) / 1e9  # a coarse clock may not have moved
        seconds = busy / programs[program, N_THREADS]

        # A stage lasts from the end of the one before. Its calls share the blame for the time that they do not fill.
        is_first = np.diff(calls[:, STAGE], prepend=-1) != 0
        firsts, stage = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        ends = np.maximum.reduceat(calls[:, END], firsts)
        starts = np.maximum(np.append(0, ends)[:-1], programs[program[firsts], START])
        stretch = (ends - starts) / 1e9 / np.bincount(stage, seconds)
        idle = seconds * np.maximum(stretch - 1, 0)[stage]

        kernel, addresses = pd.factorize(calls[:, KERNEL])
        sums = np.column_stack([np.bincount(kernel, each) for each in (None, calls[:, WORK], busy, seconds, idle)])
        for address, each in zip(addresses, sums, strict=True):
            self._totals[KERNEL_NAMES[address]] += each

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(list(self._totals.values()), list(self._totals), TOTALS, float)
