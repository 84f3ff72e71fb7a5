"""Find the copies among a table's rows, or that it is a table of counts. `clues.py` asks if there is no time or group.

`equal.py` samples the rows that have an equal, `evidence.py` judges them, and the verdict is applied to every row here.
"""

import math

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.data.examples import Examples
from fastgb.data.related.chance import Chances
from fastgb.data.related.equal import first_equals, repeated_rows, sample_repeated
from fastgb.data.related.evidence import Evidence
from fastgb.data.related.hashes import hash_values, with_values
from fastgb.data.related.turns import Relation, Turns
from fastgb.runtime.structs import Array

MOST_TRIALS = 2**36  # in a row: larger floats are too coarse to show whether they are whole
WHOLE_WITHIN = 1e-4  # of a trial, which allows for the rounding of normalised weights
ASSUMED_TRIALS = 100  # in the average row, where the weights are shares or were scaled row by row
FEW_WEIGHTS = 200  # enough to show a unit
FINEST_UNIT = 1e-7  # of the largest weight; the errors of Euclid's algorithm grow to 1e-16 over this
UNLIMITED = 2**62  # rows in a set, so that all equal rows share one


def find_repeats(
    hashes: Array, parts: list[Binned], levels: list[Array], examples: Examples, is_member: Array | None
) -> Turns:
    """The turns of rows whose `hashes` [row] tell the cells apart. Only the members' labels are read."""
    members = examples.members(is_member)
    repeated = sample_repeated(hashes if is_member is None else hashes[members], examples.all_rows)
    if repeated is None:
        return Turns(examples)
    repeated = repeated._replace(rows=members[repeated.rows])
    evidence = Evidence(hashes, repeated, Chances(parts, levels, examples, is_member), examples, is_member)

    if evidence.shows_counts():
        keys = _keys_of_cells(hashes, members, examples)
        return Turns(examples, keys=keys, relation=Relation.CELL, trials=_count_trials(evidence, members, examples))
    if _needs_whole_cells(evidence):
        return Turns(examples, keys=_keys_of_cells(hashes, members, examples), relation=Relation.CELL)
    if evidence.rare_cells_are_copies() or evidence.rare_labels_are_copies() or evidence.divisors().show_copies:
        keys = _keys_of_copies(evidence, hashes, members, examples)
        if examples.all_rows.any((keys != examples.row_numbers()).any()):
            return Turns(examples, keys=keys, relation=Relation.COPIES)
    return Turns(examples)


def _needs_whole_cells(evidence: Evidence) -> bool:
    """Whether there are copies that cannot be told from the other rows of their cell."""
    if evidence.nearly_all_are_rare():
        return evidence.are_repeated_measurements() and not evidence.rare_cells_are_copies()
    if evidence.divisors().show_copies or evidence.rare_labels_are_copies():
        return False
    return evidence.cells_hide_copies()


def _keys_of_cells(hashes: Array, members: Array, examples: Examples) -> Array:
    return _keys(members, hashes[members], np.full(len(members), UNLIMITED), examples)


def _keys_of_copies(evidence: Evidence, hashes: Array, members: Array, examples: Examples) -> Array:
    """`Turns.keys` by which members that are equal in their label too share a turn, as many as were copied."""
    rows = members[repeated_rows(hashes[members], examples.all_rows)]
    labels = hash_values(examples.labels[rows])
    divisors = evidence.divisors()
    most_rows = np.full(len(rows), divisors.of_all)
    for label, divisor in divisors.by_label.items():
        most_rows[labels == label] = divisor
    if evidence.rare_labels_are_copies():
        most_rows[~np.isin(labels, evidence.common_labels)] = UNLIMITED
    if evidence.rare_cells_are_copies():
        most_rows[evidence.are_rare(rows)] = UNLIMITED
    return _keys(rows, with_values(hashes[rows], examples.labels[rows]), most_rows, examples)


def _keys(rows: Array, hashes: Array, most_rows: Array, examples: Examples) -> Array:
    """[row]: its own number, or for one of `rows` what `first_equals` makes of their `hashes` and `most_rows`."""
    keys = examples.row_numbers().astype(np.int64)
    keys[rows] = first_equals(hashes, keys[rows], most_rows, examples.all_rows)
    return keys


def _count_trials(evidence: Evidence, members: Array, examples: Examples) -> Array | None:
    """[row]: the trials that each member's weight stands for. None if the weights are not to be divided."""
    if examples.weights is None:
        return None
    weights = examples.weights[members]
    for trial_weight in (1.0, _common_unit(evidence.weights)):  # the second is for counts that were normalised
        counts = weights / trial_weight
        is_whole = (np.abs(counts - np.rint(counts)) < WHOLE_WITHIN) & (counts > 0.5) & (counts < MOST_TRIALS)
        if not examples.all_rows.any(not is_whole.all()):
            break
    else:  # the weights are shares
        if evidence.nearly_all_are_rare() and not evidence.has_key:
            return None  # those of cells that will not come again are best judged by other cells
        trial_weight = float(evidence.weights.mean()) / ASSUMED_TRIALS
    trials = np.zeros(len(examples), np.int64)
    trials[members] = np.rint(weights / trial_weight).clip(1, MOST_TRIALS)
    return trials


def _common_unit(weights: Array) -> float:
    """The greatest common divisor by Euclid's algorithm, with remainders as small as rounding errors taken for none."""
    unit = largest = float(weights.max())
    for weight in weights[:FEW_WEIGHTS].tolist():
        while weight > FINEST_UNIT * largest:
            unit, weight = weight, abs(math.remainder(unit, weight))
        unit = largest / round(largest / unit)  # so that errors do not pile up
    return unit
