"""Fast histogram gradient boosting on a CPU. `Booster` is the model, and `__all__` lists the rest of the interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastgb.booster import Booster
from fastgb.data.dataset import Dataset
from fastgb.metrics import Metric
from fastgb.training.resuming.checkpoint import Checkpoint

if TYPE_CHECKING:
    from fastgb.estimators import FastGBClassifier, FastGBRanker, FastGBRegressor
    from fastgb.profiling import profile
    from fastgb.report import classification_report
    from fastgb.selection.search import random_search
    from fastgb.selection.validation import cross_validate

__version__ = "0.2.0"
__all__ = ["Booster", "Checkpoint", "Dataset", "Metric"]
__all__ += ["FastGBClassifier", "FastGBRanker", "FastGBRegressor"]
__all__ += ["classification_report", "cross_validate", "profile", "random_search"]

# These load on first use, since scikit-learn and pandas take longer to import than a small fit takes.
_MODULE_OF = {
    "FastGBClassifier": "estimators",
    "FastGBRanker": "estimators",
    "FastGBRegressor": "estimators",
    "classification_report": "report",
    "cross_validate": "selection.validation",
    "profile": "profiling",
    "random_search": "selection.search",
}


def __getattr__(name: str) -> Any:
    if name in ("dask", "plot"):  # they need extras
        return import_module(f"fastgb.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fastgb' has no attribute {name!r}")
    return getattr(import_module(f"fastgb.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULE_OF})
