"""Score the validation sets after each round, and say when to stop."""

import math
from typing import Any

from fastgb.features.dataset import Dataset
from fastgb.features.examples import Examples, read_examples
from fastgb.growers.rows import Rows
from fastgb.tables import Schema, Table


def read_eval_sets(eval_set: Any, schema: Schema) -> list[tuple[Table, Examples]]:
    sets = [] if eval_set is None else eval_set if _is_several(eval_set) else [eval_set]
    read = []
    for each in sets:
        if isinstance(each, Dataset):
            read.append((each.read_as(schema), each.examples.take(each.is_member)))
        elif isinstance(each, tuple | list) and len(each) == 2:
            read.append((schema.read(each[0]), read_examples(*each)[0]))
        else:
            raise TypeError(
                f"eval_set must be (X, y), a Dataset or a list of those, but holds a {type(each).__name__}."
            )
        if not read[-1][0].n_rows:
            raise ValueError("An eval_set has no rows.")
    return read


def _is_several(eval_set: Any) -> bool:
    return isinstance(eval_set, list | tuple) and all(isinstance(each, tuple | Dataset) for each in eval_set)


class Watcher:
    """The last set decides."""

    def __init__(self, sets: dict[str, Rows], patience: int | None) -> None:
        self.sets, self.patience = sets, patience
        self.history: dict[str, list[float]] = {f"{name}_{rows.loss.name}": [] for name, rows in sets.items()}
        self.best_score, self.best_rounds = math.inf, 0

    def evaluate(self, n_rounds: int) -> None:
        score = math.inf
        for scores, rows in zip(self.history.values(), self.sets.values(), strict=True):
            scores.append(score := rows.mean_loss())
        if score < self.best_score or not (self.patience and self.sets and self.best_rounds):
            self.best_score, self.best_rounds = score, n_rounds

    def has_stalled(self, n_rounds: int) -> bool:
        return self.patience is not None and n_rounds - self.best_rounds >= self.patience

    def latest(self) -> dict[str, float]:
        return {name: scores[-1] for name, scores in self.history.items()}
