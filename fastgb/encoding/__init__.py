"""From levels and from pairs of columns to features that trees can split on.

Each run has an `encoder.Encoder`, which bins the pairs and what `level_features.py` derives. The numbers that come
from labels are the work of `level_learner.py`. `model/derived.py` defines the features, and the word *source*.
"""
