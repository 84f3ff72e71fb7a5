"""Exact SHAP values: the Shapley values of a game in which an absent player's splits follow the training weight."""
