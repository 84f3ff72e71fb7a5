"""The one rule by which fit times are compared, for fastgb and its peers alike. docs/benchmarks.md states it."""

import math
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import median
from typing import Any, NamedTuple

from bench.page import change, figure
from bench.timing import CONTENDER, SHORTEST_SAMPLE, Timed, is_ours, timed

TOLERANCE = 1.01  # losses within this ratio are equal
MOST_ROUNDS = 3  # times the job's, for a side that is behind
STEP = 0.8  # from one count of rounds to the next, in the search for the best
REPEAT_SECONDS = 1.5  # times `repeats`: no fit is timed again after so long
CLOSE = 1.2  # speed-ups within this ratio of the least are timed again
MISS = "**a miss**"
PEER_BEHIND = "counted at its worse loss, as no peer of this tree shape catches up"


def is_as_good(loss: float, other: float) -> bool:
    return loss <= TOLERANCE * other


def rules(repeats: int) -> str:
    return (
        f"Speed-ups are [at equal loss](#equal-loss). Times are medians of up to {repeats} interleaved runs after a "
        f"warm-up, with no new run once a fit has had {REPEAT_SECONDS * repeats:g} s."
    )


class Curve:
    """A fitted model's loss on some rows, by the number of its rounds that are used."""

    def __init__(self, loss_at: Callable[[int], float], n_rounds: int) -> None:
        self.at = cache(loss_at)
        self.n_rounds = n_rounds

    @cached_property
    def best_round(self) -> int:
        """Found from the end, until the loss has clearly risen: only a model that overfits costs many predictions."""
        best = n_rounds = self.n_rounds
        while n_rounds > 1 and is_as_good(self.at(n_rounds), self.at(best)):
            n_rounds = int(STEP * n_rounds)
            best = min(best, n_rounds, key=self.at)
        return best

    @property
    def best(self) -> float:
        return self.at(self.best_round)

    def rounds_to(self, loss: float) -> int | None:
        """The fewest rounds that are as good as `loss`, if any are."""
        if not is_as_good(self.best, loss):
            return None
        return bisect_left(range(self.best_round), True, lo=1, key=lambda n: is_as_good(self.at(n), loss))


class Side(NamedTuple):
    """An entrant on one job."""

    shape: str
    fitter: Callable[[int], Callable[[], Any]]  # from a number of rounds to the call that is timed
    curve: Callable[[Any], Curve]  # from that call's result, on the test rows


@dataclass
class Run:
    name: str
    n_rounds: int
    loss: float
    samples: list[float]

    @property
    def seconds(self) -> float:
        return median(self.samples)


class Pair(NamedTuple):
    ours: Run
    peer: Run
    remark: str = ""  # why their losses are not equal

    @property
    def is_miss(self) -> bool:
        return self.remark == MISS

    @property
    def lead(self) -> float:
        """The speed-up. A miss is never a win."""
        lead = self.peer.seconds / self.ours.seconds
        return min(lead, 1.0) if self.is_miss else lead


class Outcome(NamedTuple):
    pair: Pair  # the one with the least speed-up
    notes: list[str]

    @property
    def lead(self) -> float:
        return self.pair.lead

    def cells(self) -> dict[str, str]:
        ours, peer, _ = self.pair
        return {
            "fastgb, s": figure(ours.seconds),
            "peer": peer.name,
            "peer, s": figure(peer.seconds),
            "speed-up": f"{self.lead:.2f}x",
            "our loss": change(ours.loss / peer.loss),
            "notes": "; ".join(self.notes),
        }


def misses(outcomes: dict[str, Outcome]) -> str:
    jobs = ", ".join(f"`{job}`" for job, outcome in outcomes.items() if outcome.pair.is_miss)
    return f"fastgb **misses** a peer's loss on {jobs}." if jobs else "fastgb reaches the peer's loss on every job."


@contextmanager
def noting_failure(name: str, notes: list[str]) -> Iterator[None]:
    """Some modes fail their own checks on some tables."""
    try:
        yield
    except Exception as error:
        print(f"  {name} failed: {error!r}", file=sys.stderr)
        notes.append(f"{name} raised an error")


class Contest:
    """One job's fits. fastgb's sides are named `fastgb <shape>`, perhaps with a mode in between."""

    def __init__(self, sides: dict[str, Side], n_rounds: int, repeats: int) -> None:
        self.sides = sides
        self.n_rounds = n_rounds
        self.repeats = repeats
        self.runs: dict[str, Run] = {}  # at the job's rounds
        self.results: dict[str, Any] = {}  # of those fits
        self._long_curves: dict[str, Curve] = {}

    def run(self, name: str) -> Run:
        """At the job's rounds. The fit is made on first use."""
        if name not in self.runs:
            side = self.sides[name]
            side.fitter(2)()  # on all the rows, since some kernels serve only large tables
            seconds, self.results[name] = self._time(name, self.n_rounds)
            self.runs[name] = Run(name, self.n_rounds, side.curve(self.results[name]).best, [seconds])
        return self.runs[name]

    def judge(self, shape: str, prefix: str = "fastgb", forecasts: dict[str, float] | None = None) -> Outcome | None:
        """Compare the side `<prefix> <shape>` with the peers, if there are any.

        `forecasts` has a figure in proportion to each peer's time. It spares the slow peers their fits.
        """
        if forecasts is None:
            forecasts = {name: self.run(name).seconds for name in self.sides if not is_ours(name)}
        ours = self.run(f"{prefix} {shape}")
        notes: list[str] = []
        peers = self._contenders(ours, forecasts, notes)
        if not peers:
            return None
        starts = [Pair(self._opponent(ours, peer, prefix), peer) for peer in peers]
        pairs = self._equal_pairs(starts, notes)

        # Dropping peers must not leave only a slow one of another kind to beat.
        alike = [peer for peer in peers if self.sides[peer.name].shape == shape] or peers
        if not {peer.name for peer in alike} & {pair.peer.name for pair in pairs}:
            pairs.append(Pair(ours, min(alike, key=lambda peer: peer.seconds), PEER_BEHIND))

        least = min(pair.lead for pair in pairs)
        self._time_again([run for pair in pairs if pair.lead <= CLOSE * least for run in (pair.ours, pair.peer)])
        pair = min(pairs, key=lambda pair: (not pair.is_miss, pair.lead))
        return Outcome(pair, self._remarks(pair, ours) + notes)

    def _time(self, name: str, n_rounds: int) -> Timed:
        found = timed(self.sides[name].fitter(n_rounds), SHORTEST_SAMPLE)
        print(f"  {name:28}{n_rounds:5} rounds{found.seconds:9.4f} s", file=sys.stderr, flush=True)
        return found

    def _contenders(self, ours: Run, forecasts: dict[str, float], notes: list[str]) -> list[Run]:
        """Fastest first, until they are far slower than one that has our tree shape and is as good."""
        peers = []
        limit = math.inf
        for name in sorted(forecasts, key=forecasts.__getitem__):
            if forecasts[name] > limit:
                break
            with noting_failure(name, notes):
                peer = self.run(name)
                peers.append(peer)
                if self.sides[name].shape == self.sides[ours.name].shape and is_as_good(peer.loss, ours.loss):
                    limit = min(limit, CONTENDER * forecasts[name])
        return peers

    def _opponent(self, ours: Run, peer: Run, prefix: str) -> Run:
        """A peer that is ahead may owe that to its tree shape, so fastgb meets it in the same one."""
        alike = f"{prefix} {self.sides[peer.name].shape}"
        if is_as_good(ours.loss, peer.loss) or alike not in self.sides:
            return ours
        return self.run(alike)

    def _equal_pairs(self, starts: list[Pair], notes: list[str]) -> list[Pair]:
        """The side of each pair that is behind catches up. If it cannot, a peer is dropped, and fastgb has a miss."""
        pairs = []
        behind = []
        for ours, peer, _ in starts:
            if not is_as_good(peer.loss, ours.loss):
                behind.append(Pair(ours, peer))
            elif longer := self._caught_up(ours, peer):
                pairs.append(Pair(longer, peer))
            else:
                pairs.append(Pair(ours, peer, MISS))
        for start in sorted(behind, key=lambda pair: pair.lead):
            if any(pair.lead <= start.lead for pair in pairs):
                break  # more rounds would only make these peers slower still
            ours, peer, _ = start
            with noting_failure(peer.name, notes):
                if longer := self._caught_up(peer, ours):
                    pairs.append(Pair(ours, longer))
                else:
                    notes.append(f"{peer.name} ({start.lead:.2f}x) stays behind, from {change(peer.loss / ours.loss)}")
        return pairs

    def _caught_up(self, run: Run, other: Run) -> Run | None:
        """`run` with the rounds that it needs to be as good as `other`, if it may have so many."""
        if is_as_good(run.loss, other.loss):
            return run
        if run.name not in self._long_curves:
            side = self.sides[run.name]
            self._long_curves[run.name] = side.curve(side.fitter(MOST_ROUNDS * self.n_rounds)())
        curve = self._long_curves[run.name]
        needed = curve.rounds_to(other.loss)
        if needed is None:
            return None
        n_rounds = max(needed, self.n_rounds)  # catching up never saves time
        return Run(run.name, n_rounds, curve.at(needed), [self._time(run.name, n_rounds).seconds])

    def _time_again(self, runs: list[Run]) -> None:
        for n_samples in range(1, self.repeats):
            for run in runs:
                if len(run.samples) == n_samples and sum(run.samples) < REPEAT_SECONDS * self.repeats:
                    run.samples.append(self._time(run.name, run.n_rounds).seconds)

    def _remarks(self, pair: Pair, ours: Run) -> list[str]:
        longer = [run for run in (pair.ours, pair.peer) if run.n_rounds > self.n_rounds]
        remarks = [f"{run.name} needs {run.n_rounds} rounds" for run in longer]
        if pair.ours.name != ours.name:
            remarks.append(f"met by {pair.ours.name}")
        if pair.remark:
            remarks.append(pair.remark)
        return remarks
