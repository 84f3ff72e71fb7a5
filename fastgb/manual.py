"""The parameter page, written from the one declaration."""

from dataclasses import fields

from fastgb.advice import PARAMETER_NOTES
from fastgb.params import Params

_INTRODUCTION = """\
# Parameters

Written by `python -m fastgb parameters`.

Parameters are keywords of `Booster` and of the estimators. A value that you give is used as given, and one that has no
effect warns. The last column holds when `n_estimators` is given; otherwise fastgb [chooses](training.md) some of them
from the data.

`Booster.set_params(...)` changes them for the next fit, and assigning to one as an attribute is an error. A fitted
model stays as it is, but predicts with the new `n_jobs`.
"""
_PEERS = """\
## Coming from another library

These names are not accepted, but each raises an error that gives ours. In CatBoost, a symmetric tree is the default and
`bootstrap_type="MVS"` is `sampling="gradient"`. LightGBM's `num_leaves` alone is `max_leaves` alone, and its default
`min_data_in_leaf` is 20 where ours is 1.
"""
_OTHERS = "These need more than a new name.\n"


def _table(*rows: list[str]) -> str:
    head, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))


def parameter_page() -> str:
    declared = {f"`{each.name}`": each.metadata for each in fields(Params)}
    ours = [[name, facts["meaning"], facts["domain"].words, facts["unset"]] for name, facts in declared.items()]
    theirs = [
        [name, *(", ".join(f"`{spelling}`" for spelling in each) for each in facts["peers"].values())]
        for name, facts in declared.items()
        if any(facts["peers"].values())
    ]
    ours_table = _table(["parameter", "meaning", "values", "if unset"], *ours)
    theirs_table = _table(["fastgb", "LightGBM", "XGBoost", "CatBoost"], *theirs)
    notes = [[", ".join(f"`{name}`" for name in names.split()), note] for note, names in PARAMETER_NOTES.items()]
    notes_table = _table(["their name", "in fastgb"], *notes)
    return "\n".join([_INTRODUCTION, ours_table, _PEERS, theirs_table, _OTHERS, notes_table])


def run() -> None:
    """Print the parameter page."""
    print(parameter_page(), end="")
