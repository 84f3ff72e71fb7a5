"""The rows that fastgb sets aside for early stopping when the user gives none."""

import numpy as np

from fastgb.features.examples import Examples
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array


def _last_keys(keys: Array, n_held: int) -> Array:
    """All rows of the greatest keys, about `n_held` of them, but never every row."""
    values, counts = np.unique(keys, return_counts=True)
    if len(values) == 1:
        return np.zeros(len(keys), bool)
    from_here = np.cumsum(counts[::-1])[::-1]
    return keys >= values[1 + np.abs(from_here[1:] - n_held).argmin()]


def _spread(strata: Array, n_held: int, key: int) -> Array:
    """Equal steps through the shuffled rows, stratum after stratum, give each its share."""
    order = np.argsort(random_words(np.arange(len(strata)), key))
    order = order[np.argsort(strata[order], kind="stable")]
    is_held = np.zeros(len(strata), bool)
    is_held[order[((np.arange(n_held) + 0.5) * len(strata) / n_held).astype(np.int64)]] = True
    return is_held


def pick_holdout(examples: Examples, is_classes: bool, fraction: float, seed: int) -> Array:
    """A mask of the latest rows, or whole groups, or a stratified sample. It never takes a class's last row."""
    n_held, key = max(1, round(fraction * len(examples))), random_key(seed, Purpose.HOLDOUT)
    strata = examples.labels.astype(np.int16) if is_classes else np.zeros(len(examples), np.int16)
    groups, time = examples.groups, examples.time
    if time is not None:
        # A class first seen late stays in the holdout: training on it would let earlier rows be judged by later ones.
        return _last_keys(time, n_held)
    is_held = _spread(strata, n_held, key) if groups is None else _last_keys(random_words(groups, key), n_held)
    stratum, first_row = np.unique(strata, return_index=True)
    returned = first_row[np.bincount(strata[~is_held], minlength=stratum[-1] + 1)[stratum] == 0]
    is_held[returned if groups is None else np.isin(groups, groups[returned])] = False
    return is_held
