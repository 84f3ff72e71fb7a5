"""What a continued fit inherits from the earlier model, and what it must have in common with it."""

from dataclasses import replace

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.losses.base import Loss
from fastgb.losses.classification import class_numbers, distinct
from fastgb.model.constraints import broken_signs, keeps_to_sets
from fastgb.model.model import Fit, Model
from fastgb.params import Params
from fastgb.tables import Schema
from fastgb.training.constraints import by_name, read_rules, read_signs
from fastgb.training.sharing import obstacle_to_sharing


def in_earlier_terms(given: Params, dataset: Dataset, earlier: Fit) -> tuple[Params, Dataset]:
    """The settings with what they inherit, and the rows under the earlier schema with their new levels added."""
    schema = earlier.model.schema
    if dataset.schema.has_names and schema.has_names:
        given = by_name(given, dataset.schema)  # the earlier model's order of columns is about to take over
    given = _inherit(given, earlier.params, schema)
    if given.multi_output is None and len(earlier.model.start) > 1:  # a mix of both kinds would be stored as separate
        may_share = earlier.model.forest.is_shared and not obstacle_to_sharing(given, schema)
        given = replace(given, multi_output="shared" if may_share else "separate")
    _check_constraints(given, earlier.model)
    dataset = dataset.following(schema)
    _check_new_levels(given, schema, dataset.schema)
    return given, dataset


def _inherit(given: Params, earlier: Params, schema: Schema) -> Params:
    """What defines the earlier model stays unless it is given: its loss, its class weights and its constraints."""
    if given.loss is None and earlier.loss is None:
        raise ValueError("init_model was fitted with a user's loss, which a file does not hold. Pass it again as loss.")
    names = ["class_weight", "interaction_constraints", "monotone_constraints"]
    if given.loss in (None, earlier.loss):
        names += ["loss", "quantiles", "huber_delta", "tweedie_power", "calibrate"]
    if given.monotone_constraints is not None and earlier.monotone_constraints:
        signs = read_signs(earlier.monotone_constraints, schema) | read_signs(given.monotone_constraints, schema)
        given = replace(given, monotone_constraints={schema.names[j]: sign for j, sign in signs.items()})
    return replace(given, **{name: getattr(earlier, name) for name in names if getattr(given, name) is None})


def _check_constraints(params: Params, model: Model) -> None:
    """New trees cannot mend what the earlier ones break."""
    rules = read_rules(params, model.schema)
    if rules.signs and (broken := broken_signs(model, rules.signs)):
        raise ValueError(
            f"The trees of init_model were not held to the monotone constraint on {model.schema.names[broken[0]]!r}, "
            "so the continued model would break it. Set it to 0 in monotone_constraints, or fit a new model."
        )
    if rules.sets and not keeps_to_sets(model, rules.sets):
        raise ValueError(
            "The trees of init_model join columns that interaction_constraints keeps apart, so the continued model "
            "would too. Set interaction_constraints=[], or fit a new model."
        )


def _check_new_levels(params: Params, earlier: Schema, extended: Schema) -> None:
    """The earlier trees score a new level as an unseen one, wherever it stands in its column's order."""
    for j in read_rules(params, earlier).signs:
        if j in earlier.categorical and len(extended.column(j).levels) > len(earlier.column(j).levels):
            raise ValueError(
                f"Column {earlier.names[j]!r} has new levels, at which the trees of init_model would break its "
                "monotone constraint. Set it to 0 in monotone_constraints, or fit a new model."
            )


def check_continuable(earlier: Fit, loss: Loss, dataset: Dataset) -> None:
    """The outputs, the link, the offset and the classes must be the earlier model's."""
    model = earlier.model
    if (model.link, len(model.start)) != (loss.link, loss.n_outputs):
        raise ValueError(
            f"init_model has {len(model.start)} output(s) and the link {model.link}, "
            f"but the loss {loss.name} has {loss.n_outputs} and {loss.link}. Use the loss that it was fitted with."
        )
    model.checked_offset(dataset.examples.offset)
    if model.classes is None:
        return
    new = dataset.examples.labels[class_numbers(dataset.examples.labels, model.classes) < 0]
    if len(new):
        raise ValueError(
            f"The classes {distinct(new)[:5].tolist()} are not among init_model's. Drop those rows, or fit a new model."
        )


def joined_history(earlier: Fit, history: dict[str, list[float]]) -> dict[str, list[float]]:
    """The earlier rounds and then the new ones, with NaN where the earlier fit lacks a metric."""
    n_rounds = earlier.model.forest.n_rounds
    missing = [np.nan] * n_rounds
    return {name: (earlier.history.get(name, []) + missing)[:n_rounds] + scores for name, scores in history.items()}
