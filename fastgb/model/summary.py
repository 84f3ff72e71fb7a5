"""What a notebook shows of a fitted model: a small HTML table, for `Booster._repr_html_`."""

from collections import Counter
from html import escape
from typing import Any

import numpy as np

from fastgb.model.forest import LEAF
from fastgb.model.model import Fit
from fastgb.model.views import importances

MOST_LISTED = 5  # classes or columns


def shortened(value: Any, length: int = 40) -> str:
    """A user's name or label on one line. A long one loses its middle, since such names often differ at the end."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    if len(text) <= length:
        return text
    n_first = length * 2 // 3 - 1
    n_last = length - n_first - 1
    return f"{text[:n_first]}…{text[-n_last:]}"


def summary_html(fit: Fit) -> str:
    model = fit.model
    forest = model.forest
    facts = {"Loss": fit.params.loss if isinstance(fit.params.loss, str) else "a user's own"}
    if model.classes is not None:
        facts["Classes"] = ", ".join(shortened(label) for label in model.classes[:MOST_LISTED])
        if len(model.classes) > MOST_LISTED:
            facts["Classes"] += f" and {len(model.classes) - MOST_LISTED:,} more"
    kinds = Counter(column.kind for column in model.schema.columns)
    facts["Columns"] = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    facts["Trees"] = f"{len(forest.size):,}, with {np.count_nonzero(forest.feature == LEAF):,} leaves in all"
    facts["Rounds"] = f"{forest.n_rounds:,}, ended by {fit.stop_reason}"
    for name, scores in fit.history.items():  # after the last round that was kept, where that is known
        if 0 < forest.n_rounds <= len(scores) and not np.isnan(scores[forest.n_rounds - 1]):
            facts[shortened(name)] = f"{scores[forest.n_rounds - 1]:.5g}"
    if fit.related_rows:
        facts["Rows"] = shortened(fit.related_rows, length=300)
    shares = importances(model)
    if top := [column for column in np.argsort(-shares, kind="stable")[:MOST_LISTED] if shares[column]]:
        names = model.schema.names
        facts["Most gain"] = ", ".join(f"{shortened(names[column])} ({shares[column]:.0%})" for column in top)

    style = 'style="text-align: left"'
    rows = (f"<tr><th {style}>{escape(name)}</th><td {style}>{escape(text)}</td></tr>" for name, text in facts.items())
    # The classes stop a notebook from typesetting a name such as "$5 to $9".
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>fastgb Booster</b><table>{"".join(rows)}</table></div>'
