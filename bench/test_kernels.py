"""The time of each main kernel: `pytest bench/test_kernels.py`. BENCH_SCALE=0.05 cuts the rounds for a trial.

Every sample is a whole fit or prediction on one thread, timed by a clock that runs only inside the kernels in
question. So each kernel meets the data and the cache contents of real use, and nothing here knows its arguments.
"""

import os
from collections import Counter
from collections.abc import Callable

import pytest

from bench import tables
from bench.options import Options
from fastgb import Booster
from fastgb.runtime.compiler import KERNEL_NAMES
from fastgb.runtime.events import END, KERNEL, PROGRAM, START, logging_events

OPTIONS = Options(scale=float(os.environ.get("BENCH_SCALE", "1")))
FIT_STAGES = {
    "binning": {"fill_tile"},
    "gradients": {"gradients"},
    "adding": {"gather", "sweep"},
    "scan": {"scan_nodes", "scan_depth", "best_of_depth"},
    "route": {"route"},
    "leaf_sums": {"sum_leaves"},
}
PREDICTION = {"predict_tile"}


def seconds_by_kernel(call: Callable[[], object]) -> Counter[str]:
    batches, seconds = [], Counter()
    with logging_events(lambda events: batches.append(events[:, [KERNEL, START, END]])):
        call()
    for events in batches:
        for kernel, start, end in events[events[:, 0] != PROGRAM].tolist():
            seconds[KERNEL_NAMES[kernel]] += (end - start) / 1e9
    return seconds


class KernelClock:
    def __init__(self) -> None:
        self.seconds = 0.0

    def read(self) -> float:
        return self.seconds

    def run(self, call: Callable[[], object], kernels: set[str]) -> None:
        seconds = seconds_by_kernel(call)
        assert kernels & seconds.keys(), f"None of {sorted(kernels)} ran. The log has {sorted(seconds)}."
        self.seconds += sum(seconds[name] for name in kernels)


CLOCK = KernelClock()
pytestmark = pytest.mark.benchmark(timer=CLOCK.read)


@pytest.fixture(scope="module")
def rows():
    return tables.synthetic(100_000, 28)  # never scaled: some kernels run only on large nodes


@pytest.fixture(params=["depthwise", "symmetric"])
def model(request):
    return Booster(grow_policy=request.param, n_estimators=OPTIONS.rounds(30), max_depth=6, n_jobs=1, verbose=False)


def time_kernels(benchmark, stage, kernels, call):
    benchmark.group = stage
    benchmark.extra_info["kernels"] = sorted(kernels)
    # Pedantic, since calibration would wait for ever on a clock that does not run by itself.
    benchmark.pedantic(CLOCK.run, (call, kernels), rounds=7, warmup_rounds=1)


@pytest.mark.parametrize("stage", FIT_STAGES)
def test_fit(benchmark, rows, model, stage):
    time_kernels(benchmark, stage, FIT_STAGES[stage], lambda: model.fit(*rows))


def test_prediction(benchmark, rows, model):
    model.fit(*rows)
    time_kernels(benchmark, "prediction", PREDICTION, lambda: model.predict_raw(rows[0]))
