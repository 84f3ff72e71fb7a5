"""Whether a run's outputs share their trees, and what rules that out."""

from fastgb.losses.base import Loss
from fastgb.params import Params
from fastgb.tables import Schema
from fastgb.training.constraints import read_rules


def shares_trees(params: Params, loss: Loss) -> bool:
    return params.multi_output == "shared" and loss.n_outputs > 1


def obstacle_to_sharing(params: Params, schema: Schema) -> str | None:
    """The setting that needs a tree for each output, if there is one."""
    if params.boosting == "ordered":
        return "boosting='ordered'"
    if read_rules(params, schema).signs:
        return "monotone_constraints"
    return None


def check_sharing(params: Params, schema: Schema) -> None:
    if obstacle := obstacle_to_sharing(params, schema):
        raise ValueError(f"multi_output is 'shared', but {obstacle} needs a tree for each output. Use 'separate'.")
