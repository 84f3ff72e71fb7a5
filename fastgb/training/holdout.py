"""The rows that fastgb sets aside for early stopping when the user gives none."""

import numpy as np

from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array


def pick_holdout(labels: Array, is_classes: bool, fraction: float, seed: int) -> Array:
    """A stratified sample, as a mask. It never takes the last row of a class."""
    order = np.argsort(random_words(np.arange(len(labels)), random_key(seed, Purpose.HOLDOUT)))
    if is_classes:
        order = order[np.argsort(labels[order].astype(np.int16), kind="stable")]
    # Equal steps through the rows, class after class, give each class its share.
    n_held = max(1, round(fraction * len(labels)))
    is_held = np.zeros(len(labels), bool)
    is_held[order[((np.arange(n_held) + 0.5) * len(labels) / n_held).astype(np.int64)]] = True
    strata = labels.astype(np.int64) if is_classes else np.zeros(len(labels), np.int64)
    counts = np.bincount(strata)
    emptied = (counts == np.bincount(strata[is_held], minlength=len(counts))) & (counts > 0)
    is_held[order[(np.cumsum(counts) - 1)[emptied]]] = False
    return is_held
