"""The real tables on which default fits are judged, each by its own loss."""

from statistics import fmean
from typing import Any

from sklearn.metrics import mean_poisson_deviance

from bench import tables
from bench.options import N_THREADS
from fastgb import Booster

TABLES = tuple(sorted(tables.REAL - {"fashion_mnist", "kdd99", "lightgbm_rank"}))
COUNTS = ("bike_sharing", "fremtpl2")
LOSSES = (
    f"The loss is log loss on classes, Poisson deviance on {' and '.join(COUNTS)}, and otherwise RMSE. Every fifth "
    "shuffled row is a test row, and a table of under 10,000 rows gets the mean of five folds."
)


def loss_name(name: str) -> str:
    return "poisson" if name in COUNTS else tables.loss_name(name)


def fit(name: str, split: tables.Split, **settings: Any) -> Booster:
    return Booster(**{"loss": loss_name(name), "n_jobs": N_THREADS, "verbose": False} | settings).fit(split.X, split.y)


def mean_loss(name: str, models: list[Booster], splits: list[tables.Split]) -> float:
    def loss(model: Booster, split: tables.Split) -> float:
        if name in COUNTS:
            return mean_poisson_deviance(split.y_test, model.predict(split.X_test))
        return tables.model_loss(name, model, split)

    return fmean(map(loss, models, splits, strict=True))
