"""What a notebook shows of a fitted model."""

from collections import Counter
from html import escape
from typing import Any

import numpy as np

from fastgb.model.forest import LEAF
from fastgb.model.model import Fit
from fastgb.model.views import importances

MOST_LISTED, LONGEST_TEXT = 5, 40
LONGEST_SENTENCE = 300


def shortened(value: Any, length: int = LONGEST_TEXT) -> str:
    """A user's name or label on one line. A long one loses its middle, since such names often differ at the end."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    return text if len(text) <= length else f"{text[: length * 2 // 3 - 1]}…{text[length * 2 // 3 - length :]}"


def _listed(texts: list[str], total: int) -> str:
    return ", ".join(texts[:MOST_LISTED]) + (f" and {total - MOST_LISTED:,} more" if total > MOST_LISTED else "")


def _facts(fit: Fit) -> dict[str, str]:
    model, params = fit.model, fit.params
    forest, schema, shares = model.forest, model.schema, importances(model)
    facts = {"Loss": params.loss if isinstance(params.loss, str) else "a user's own"}
    if model.classes is not None:
        facts["Classes"] = _listed([shortened(each) for each in model.classes[:MOST_LISTED]], len(model.classes))
    kinds = Counter(column.kind for column in schema.columns)
    facts["Columns"] = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    facts["Trees"] = f"{len(forest.size):,}, with {np.count_nonzero(forest.feature == LEAF):,} leaves in all"
    facts["Rounds"] = f"{forest.n_rounds:,}, ended by {fit.stop_reason}"
    if forest.n_rounds:
        for name, scores in fit.history.items():
            if len(scores) >= forest.n_rounds and not np.isnan(scores[forest.n_rounds - 1]):
                facts[shortened(name)] = f"{scores[forest.n_rounds - 1]:.5g}"
    if fit.related_rows:
        facts["Rows"] = shortened(fit.related_rows, LONGEST_SENTENCE)
    if shares.any():
        top = [j for j in np.argsort(-shares, kind="stable")[:MOST_LISTED] if shares[j]]
        facts["Most gain"] = ", ".join(f"{shortened(schema.names[j])} ({shares[j]:.0%})" for j in top)
    return facts


def summary_html(fit: Fit) -> str:
    cell = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {cell}>{escape(name)}</th><td {cell}>{escape(text)}</td></tr>" for name, text in _facts(fit).items()
    )
    # The classes stop a notebook from typesetting a name such as "$5 to $9".
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>fastgb Booster</b><table>{rows}</table></div>'
