"""Find the copies among a table's rows, or that it is a table of counts."""

import math
from typing import NamedTuple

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
ASSUMED_TRIALS = 100  # in the average row, where the weights are shares or were scaled row by row
FEW_WEIGHTS = 200  # enough to show a unit
FINEST_UNIT = 1e-7  # of the largest weight; the errors of Euclid's algorithm grow to 1e-16 over this
ALL = 2**62  # equal rows are one set


class _Sets(NamedTuple):
    """Rows that may share a turn with those of the same hash."""

    rows: Array
    hashes: Array
    most_rows: Array  # [row]: in one set


def _common_unit(weights: Array) -> float:
    """By Euclid's algorithm, with remainders of the size of rounding errors taken for none."""
    largest = unit = float(weights.max())
    for weight in weights[:FEW_WEIGHTS].tolist():
        while weight > FINEST_UNIT * largest:
            unit, weight = weight, abs(math.remainder(unit, weight))
        unit = largest / round(largest / unit)  # so that errors do not pile up
    return unit


def _trial_weight(examples: Examples, weights: Array, evidence: Evidence) -> float | None:
    """1, or in counts that were normalised, the most that divides all the `weights`."""
    for unit in 1.0, _common_unit(evidence.weights):
        trials = weights / unit
        is_whole = (np.abs(trials - np.rint(trials)) < 1e-4) & (trials > 0.5) & (trials < MOST_TRIALS)
        if not examples.all_rows.max(not is_whole.all()):
            return unit
    if evidence.nearly_all_are_rare() and not evidence.has_key:
        return None  # shares of cells that will not come again are best judged by other cells
    return float(evidence.weights.mean()) / ASSUMED_TRIALS


def _trials(examples: Examples, members: Array, evidence: Evidence) -> Array | None:
    """[row], or None if the weights are not to be divided."""
    if examples.weights is None:
        return None
    weights = examples.weights[members]
    unit = _trial_weight(examples, weights, evidence)
    if unit is None:
        return None
    trials = np.zeros(len(examples), np.int64)
    trials[members] = np.rint(weights / unit).clip(1, MOST_TRIALS)
    return trials


def _cells(hashes: Array, members: Array) -> _Sets:
    return _Sets(members, hashes[members], np.full(len(members), ALL))


def _copies(evidence: Evidence, hashes: Array, examples: Examples, members: Array) -> _Sets | None:
    """Rows that are equal in their label too, if the evidence says that some are copies."""
    by_cell = evidence.rare_cells_are_copies()
    by_label = evidence.rare_labels_are_copies()
    divisor, class_divisors = evidence.divisors()
    if not (by_cell or by_label or class_divisors or divisor > 1):
        return None
    rows = members[repeated_rows(hashes[members], examples.all_rows)]
    labels = hash_values(examples.labels[rows])
    most_rows = np.full(len(rows), divisor)
    for label, own in class_divisors.items():
        most_rows[labels == label] = own
    if by_label:
        most_rows[~np.isin(labels, evidence.common_labels)] = ALL
    if by_cell:
        most_rows[evidence.are_rare(rows)] = ALL
    return _Sets(rows, with_values(hashes[rows], examples.labels[rows]), most_rows)


def _first_rows(sets: _Sets, examples: Examples) -> Array:
    """[row]: the number of the first row of its set, or else its own."""
    firsts = examples.row_numbers().astype(np.int64)
    firsts[sets.rows] = first_equals(sets.hashes, firsts[sets.rows], sets.most_rows, examples.all_rows)
    return firsts


def _needs_whole_cells(evidence: Evidence) -> bool:
    """Whether there are copies that cannot be told from the other rows of their cell."""
    if evidence.nearly_all_are_rare():
        return evidence.are_repeated_measurements() and not evidence.rare_cells_are_copies()
    divisor, class_divisors = evidence.divisors()
    if divisor > 1 or class_divisors or evidence.rare_labels_are_copies():
        return False
    return evidence.cells_hide_copies()


def find_repeats(
    hashes: Array, parts: list[Binned], levels: list[Array], examples: Examples, is_member: Array | None
) -> Turns:
    """For rows with no time and no groups. `hashes` tell the cells apart. Only the members' labels are read."""
    members = examples.members(is_member)
    repeated = sample_repeated(hashes if is_member is None else hashes[members], examples.all_rows)
    if repeated is None:
        return Turns(examples)
    chances = Chances(parts, levels, examples, is_member)
    evidence = Evidence(hashes, repeated._replace(rows=members[repeated.rows]), chances, examples, is_member)
    if evidence.shows_counts():
        firsts = _first_rows(_cells(hashes, members), examples)
        return Turns(examples, keys=firsts, relation=Relation.CELL, trials=_trials(examples, members, evidence))
    if _needs_whole_cells(evidence):
        return Turns(examples, keys=_first_rows(_cells(hashes, members), examples), relation=Relation.CELL)
    if copies := _copies(evidence, hashes, examples, members):
        firsts = _first_rows(copies, examples)
        if examples.all_rows.max(bool((firsts != examples.row_numbers()).any())):
            return Turns(examples, keys=firsts, relation=Relation.COPIES)
    return Turns(examples)
