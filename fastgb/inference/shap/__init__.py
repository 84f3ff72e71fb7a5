"""Exact SHAP values: the Shapley values of a game in which an absent player's splits follow the training weight.

A *player* is the set of the user's columns behind a feature, and its value is shared equally among them.
`explainer` plans the work, `paths` orders each tree's splits, `walking` explains one tree, and `summing` adds trees up.
"""
