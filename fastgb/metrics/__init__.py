"""Scores that judge a model. They are NumPy, since scikit-learn's checks alone can outlast a round."""

from fastgb.metrics.catalogue import Metric, is_higher_better

__all__ = ["Metric", "is_higher_better"]
