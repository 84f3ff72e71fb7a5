"""The time and peak memory of a call, in a process that has done nothing else. Memory is read from Linux's /proc."""

import ctypes
import gc
import multiprocessing
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.timing import timed

METHOD = (
    "Memory is the rise of the peak resident size over the size at the start of the call, with freed memory "
    "returned to the system and the peak reset first."
)


class Cost(NamedTuple):
    seconds: float
    bytes: float


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _status_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


def _forget_the_past() -> None:
    """Making the input leaves an old peak, and freed pages that a call could fill unseen. Either would hide its use."""
    gc.collect()
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    Path("/proc/self/clear_refs").write_text("5")


def resident_bytes() -> int:
    if sys.platform != "linux":
        raise OSError(f"Memory can be measured only on Linux, but this is {sys.platform}.")
    _forget_the_past()
    return _status_bytes("VmRSS")


def peak_bytes() -> int:
    """Since the last call of `resident_bytes`."""
    return _status_bytes("VmHWM")


def cost(call: Callable[[], Any]) -> Cost:
    before = resident_bytes()
    seconds = timed(call).seconds
    return Cost(seconds, peak_bytes() - before)


def median_cost(costs: list[Cost]) -> Cost:
    return Cost(*np.median(costs, axis=0).tolist())
