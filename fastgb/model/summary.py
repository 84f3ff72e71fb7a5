"""What a notebook shows of a fitted model: a small HTML table, for `Booster._repr_html_`."""

from collections import Counter
from html import escape
from typing import Any

import numpy as np

from fastgb.model.forest import LEAF, Array
from fastgb.model.model import Fit, Model
from fastgb.model.views import importances

MOST_LISTED = 5  # classes or columns
LONGEST_TEXT = 40  # characters
LONGEST_SENTENCE = 300


def shortened(value: Any, length: int = LONGEST_TEXT) -> str:
    """A user's name or label on one line. A long one loses its middle, since such names often differ at the end."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    if len(text) <= length:
        return text
    n_first = length * 2 // 3 - 1
    n_last = length - n_first - 1
    return f"{text[:n_first]}…{text[-n_last:]}"


def _first_classes(classes: Array) -> str:
    text = ", ".join(shortened(label) for label in classes[:MOST_LISTED])
    if len(classes) > MOST_LISTED:
        text += f" and {len(classes) - MOST_LISTED:,} more"
    return text


def _final_scores(fit: Fit) -> dict[str, str]:
    """The validation scores after the last round that was kept, where they are known."""
    n_rounds = fit.model.forest.n_rounds
    final = {}
    for name, scores in fit.history.items():
        if 0 < n_rounds <= len(scores) and not np.isnan(scores[n_rounds - 1]):
            final[shortened(name)] = f"{scores[n_rounds - 1]:.5g}"
    return final


def _most_gain(model: Model) -> str:
    """The columns with the largest shares of the gain. It is empty if no split has any."""
    shares = importances(model)
    top = [column for column in np.argsort(-shares, kind="stable")[:MOST_LISTED] if shares[column]]
    return ", ".join(f"{shortened(model.schema.names[column])} ({shares[column]:.0%})" for column in top)


def _facts(fit: Fit) -> dict[str, str]:
    model = fit.model
    forest = model.forest
    facts = {"Loss": fit.params.loss if isinstance(fit.params.loss, str) else "a user's own"}
    if model.classes is not None:
        facts["Classes"] = _first_classes(model.classes)
    kinds = Counter(column.kind for column in model.schema.columns)
    facts["Columns"] = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    facts["Trees"] = f"{len(forest.size):,}, with {np.count_nonzero(forest.feature == LEAF):,} leaves in all"
    facts["Rounds"] = f"{forest.n_rounds:,}, ended by {fit.stop_reason}"
    facts |= _final_scores(fit)
    if fit.related_rows:
        facts["Rows"] = shortened(fit.related_rows, LONGEST_SENTENCE)
    if most_gain := _most_gain(model):
        facts["Most gain"] = most_gain
    return facts


def summary_html(fit: Fit) -> str:
    style = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {style}>{escape(name)}</th><td {style}>{escape(text)}</td></tr>" for name, text in _facts(fit).items()
    )
    # The classes stop a notebook from typesetting a name such as "$5 to $9".
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>fastgb Booster</b><table>{rows}</table></div>'
