"""Exact SHAP values: the Shapley values of a game in which an absent player's splits follow the training weight."""

from fastgb.inference.shap.explainer import explain

__all__ = ["explain"]
