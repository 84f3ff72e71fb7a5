"""How likely a new row is to equal a given one, if the columns were independent."""

from dataclasses import dataclass

import numpy as np

from fastgb.features.binned import PADDING, Binned
from fastgb.features.examples import Examples
from fastgb.runtime.structs import Array

SAMPLE_BITS = 14  # of the number of rows in which bins and levels are counted
CONTINUOUS_BINS = 100  # a column of so many fractional values does not repeat one by chance
_NEVER = -1e6  # the log of no chance; finite, so that it can be subtracted
_LEAST = -500.0  # any smaller chance is raised to this, since only a continuous column gives none at all


def _log_shares(counts: Array, n_rows: int, edges: Array | None = None) -> Array:
    """For each code of a column. That of a missing or a common value has a chance even in a continuous column."""
    shares = (counts + 1) / (n_rows + 1)
    logs = np.log(shares)
    if edges is not None and len(edges) >= CONTINUOUS_BINS:
        is_fractional = np.count_nonzero(edges[np.isfinite(edges)] % 0.5) > len(edges) / 2
        if is_fractional:
            logs[1:][shares[1:] < 4 / len(edges)] = _NEVER
    return logs


@dataclass(frozen=True)
class Chances:
    parts: list[Binned]
    levels: dict[int, Array]
    examples: Examples
    is_member: Array | None

    def of(self, rows: Array) -> Array:
        """For rising `rows`. It is 0 for a row with a continuous value."""
        peers = self.examples.peers
        sample = self.examples.sample(SAMPLE_BITS, self.is_member)
        n_sampled = peers.total(len(sample))
        logs = np.zeros(len(rows))
        for codes in self.levels.values():
            counts = np.bincount(codes[sample], minlength=peers.most(int(codes.max(initial=0))) + 1)
            logs += _log_shares(peers.total(counts), n_sampled)[codes[rows]]
        for part in self.parts:
            if part.entries:
                logs += _logs_from_entries(part, sample, rows)
                continue
            assert part.codes is not None
            counts = np.array([np.bincount(codes[sample], minlength=256) for codes in part.codes])
            for codes, own, edges in zip(part.codes, peers.total(counts), _edges(part), strict=True):
                logs += _log_shares(own, n_sampled, edges)[codes[rows]]
        return np.where(logs < _NEVER / 2, 0.0, np.exp(np.maximum(logs, _LEAST)))


def _edges(part: Binned) -> list[Array]:
    return np.split(part.edges, np.cumsum(part.n_bins[part.features != PADDING])[:-1])


def _logs_from_entries(part: Binned, sample: Array, rows: Array) -> Array:
    """As if each row had every column's default code, and then corrected for its entries."""
    sampled, given = part.take(sample).entries, part.take(rows).entries
    assert sampled is not None
    assert given is not None
    assert part.defaults is not None
    firsts = np.cumsum(part.n_codes) - part.n_codes
    n_entries = np.diff(sampled.starts)
    counts = np.bincount(np.repeat(firsts, n_entries) + sampled.codes, minlength=part.n_codes.sum())
    is_real = part.features != PADDING
    defaults = (firsts + part.defaults)[is_real]
    counts[defaults] = len(sample) - n_entries[is_real]
    logs = _log_shares(counts, len(sample))
    for column in np.flatnonzero(part.n_bins >= CONTINUOUS_BINS).tolist():
        own = slice(firsts[column], firsts[column] + part.n_codes[column])
        logs[own] = _log_shares(counts[own], len(sample), part.edges_of(column))
    columns = np.repeat(np.arange(len(firsts)), np.diff(given.starts))
    changes = logs[firsts[columns] + given.codes] - logs[defaults[columns]]
    return logs[defaults].sum() + np.bincount(given.rows, changes, len(rows))
