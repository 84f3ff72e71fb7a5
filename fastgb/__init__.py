"""Fast histogram gradient boosting on a CPU."""

from fastgb.booster import Booster
from fastgb.features.dataset import Dataset

__version__ = "0.1.0"
__all__ = ["Booster", "Dataset"]
