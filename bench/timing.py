"""Time entrants in turn, so that a change in the machine's load falls on all of them alike."""

import gc
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

CONTENDER = 1.5
SHORTEST_SAMPLE = 0.2
PAUSE = 0.05  # lets the spinning threads of the entrant before go to sleep


class Timed(NamedTuple):
    seconds: float
    result: Any


def is_ours(name: str) -> bool:
    return name.startswith("fastgb")


def timed(call: Callable[[], Any], at_least: float = 0.0) -> Timed:
    """The mean time of as many calls as fill `at_least` seconds, and the last one's result."""
    gc.collect()
    time.sleep(PAUSE)
    start, n_calls = time.perf_counter(), 0
    while True:
        result = call()
        elapsed, n_calls = time.perf_counter() - start, n_calls + 1
        if elapsed >= at_least:
            return Timed(elapsed / n_calls, result)


def race(calls: dict[str, Callable[[], Any]], repeats: int) -> dict[str, Timed]:
    """Median times of calls that are already warm. Peers far behind after the first round run no more."""
    first = {name: timed(call, SHORTEST_SAMPLE) for name, call in calls.items()}
    samples = {name: [run.seconds] for name, run in first.items()}
    best = min((run.seconds for name, run in first.items() if not is_ours(name)), default=0.0)
    contenders = [name for name, run in first.items() if is_ours(name) or run.seconds <= CONTENDER * best]
    for _ in range(repeats - 1):
        for name in contenders:
            samples[name].append(timed(calls[name], SHORTEST_SAMPLE).seconds)
    return {name: Timed(median(samples[name]), run.result) for name, run in first.items()}


def race_rules(repeats: int) -> str:
    return (
        f"Times are medians of {repeats} interleaved runs after a warm-up, but only fastgb and the peers within "
        f"{CONTENDER}x of the fastest peer run again after the first. A call under {SHORTEST_SAMPLE} s is repeated "
        "to fill that time."
    )


def best_peer(figures: dict[str, float]) -> str | None:
    """The peer with the lowest time or loss."""
    return min((name for name in figures if not is_ours(name)), key=figures.__getitem__, default=None)
