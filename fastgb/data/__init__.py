"""A fit's rows: the Dataset, what comes with each row, and which rows are related.

`dataset.py` is what users and training hold. Behind it, `contents.py` bins a table that is in memory or that arrives
in `batches.py`, and `examples.py` holds the labels and weights.
"""
