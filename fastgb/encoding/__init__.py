"""From levels and from pairs of columns to features that trees can split on.

Each run has an `encoder.Encoder`, which bins what `level_features.py` and `pair_features.py` derive. The numbers that
come from labels are the work of `level_learner.py`. `model/derived.py` defines the features, and the word *source*.
"""
