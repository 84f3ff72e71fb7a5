"""`python -m fastgb parameters`: writes docs/parameters.md from the declarations in `params.py`."""

from fastgb.advice import PARAMETER_NOTES, PEERS, SPELLINGS
from fastgb.params import DECLARATIONS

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


def _table(head: list[str], body: list[list[str]]) -> str:
    rule = ["---"] * len(head)
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))


def _as_code(names: str) -> str:
    return ", ".join(f"`{name}`" for name in names.split())


def parameter_page() -> str:
    """The whole page, as Markdown."""
    ours = [[f"`{name}`", meaning, domain.words, unset] for name, (domain, meaning, unset) in DECLARATIONS.items()]
    theirs = [[f"`{name}`", *map(_as_code, spellings)] for name, spellings in SPELLINGS.items()]
    notes = [[_as_code(names), note] for note, names in PARAMETER_NOTES.items()]
    sections = [_INTRODUCTION, _table(["parameter", "meaning", "values", "if unset"], ours)]
    sections += [_PEERS, _table(["fastgb", *PEERS], theirs)]
    sections += ["These need more than a new name.\n", _table(["their name", "in fastgb"], notes)]
    return "\n".join(sections)


def run() -> None:
    """Print the parameter page."""
    print(parameter_page(), end="")
