"""Find a job's fastest peer at equal loss, without running every peer in full."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

from bench.timing import CONTENDER, SHORTEST_SAMPLE, timed
from bench.wide.jobs import OURS, Case

TOLERANCE = 1.01  # losses within this ratio are equal
WARM_ROWS = 500
SCREEN_CELLS, FEWEST_ROWS, MOST_ROWS = 3_000_000, 5_000, 1_000_000  # or a fifth of the rows, if that is more
PATIENCE = 2.5  # the search for an equal loss ends at peers this much slower than the fastest of our shape
REPEAT_SECONDS = 1.5  # times `repeats`: no entrant starts another run after so long
CLOSE = 1.2  # peers within this ratio of the rival are timed again


class Run(NamedTuple):
    seconds: float
    loss: float
    shape: str


class Contest(NamedTuple):
    """The entrants that ran in full."""

    ours: Run
    peers: dict[str, Run]
    failed: list[str]  # peers that raised an error

    def _fastest(self, names: list[str]) -> str | None:
        return min(names, key=lambda name: self.peers[name].seconds, default=None)

    @property
    def fastest(self) -> str | None:
        return self._fastest(list(self.peers))

    @property
    def fastest_equal(self) -> str | None:
        return self._fastest([name for name, run in self.peers.items() if run.loss <= TOLERANCE * self.ours.loss])

    @property
    def fastest_alike(self) -> str | None:
        return self._fastest([name for name, run in self.peers.items() if run.shape == self.ours.shape])

    @property
    def rival(self) -> str | None:
        return self.fastest_equal or self.fastest_alike or self.fastest


def screen(case: Case, name: str) -> float:
    """Seconds for all the rounds on the first rows, foretold from two short fits that tell set-up from rounds."""
    case.head(WARM_ROWS).fitter(name, n_rounds=2)()
    (n_rows, n_columns), n_rounds = case.task.X.shape, case.task.n_rounds
    case = case.head(min(max(SCREEN_CELLS // n_columns, n_rows // 5, FEWEST_ROWS), MOST_ROWS))
    few = max(2, math.isqrt(n_rounds))
    first, longer = (timed(case.fitter(name, n_rounds=n)).seconds for n in (1, few))
    return longer + max(longer - first, 0) / (few - 1) * (n_rounds - few)


def _run(case: Case, name: str, shape: str) -> Run:
    seconds, fitted = timed(case.fitter(name), SHORTEST_SAMPLE)
    return Run(seconds, case.loss(fitted), shape)


def _may_matter(name: str, shape: str, contest: Contest, forecasts: dict[str, float]) -> bool:
    equal, alike = contest.fastest_equal, contest.fastest_alike
    if shape == contest.ours.shape and not alike:  # it is the check on our loss
        return True
    if equal:
        return forecasts[name] <= CONTENDER * forecasts[equal]
    return not alike or forecasts[name] <= PATIENCE * forecasts[alike]


@contextmanager
def _noting_failure(name: str, failed: list[str]) -> Iterator[None]:
    """Some modes fail their own checks on some tables."""
    try:
        yield
    except Exception as error:
        print(f"  {name} failed: {error!r}", file=sys.stderr)
        failed.append(name)


def hold(case: Case, repeats: int) -> Contest:
    peers, forecasts, failed = case.peers, {}, []
    for name in peers:
        with _noting_failure(name, failed):
            forecasts[name] = screen(case, name)
    case.fitter(OURS, n_rounds=2)()  # on all the rows, since some kernels serve only large tables
    contest = Contest(_run(case, OURS, case.shape), {}, failed)
    for name in sorted(forecasts, key=forecasts.__getitem__):
        if _may_matter(name, peers[name].shape, contest, forecasts):
            with _noting_failure(name, failed):
                contest.peers[name] = _run(case, name, peers[name].shape)

    runs = {OURS: contest.ours} | contest.peers
    samples = {name: [run.seconds] for name, run in runs.items()}
    rival = runs[contest.rival or OURS].seconds
    again = [name for name, run in runs.items() if name == OURS or 1 / CLOSE <= run.seconds / rival <= CLOSE]
    for _ in range(repeats - 1):
        for name in again:
            if sum(samples[name]) < REPEAT_SECONDS * repeats:
                samples[name].append(timed(case.fitter(name), SHORTEST_SAMPLE).seconds)
    runs = {name: run._replace(seconds=median(samples[name])) for name, run in runs.items()}
    return Contest(runs.pop(OURS), runs, failed)
