"""Cross-validation and random search, over a table that is binned once.

`validation.py` and `search.py` are the two public functions. Both take their folds from `folds.py`.
"""
