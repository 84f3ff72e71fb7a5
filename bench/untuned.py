"""The real tables on which default fits are judged, each by its own loss."""

from statistics import fmean
from typing import Any

from sklearn.metrics import mean_poisson_deviance

from bench import tables
from bench.options import N_THREADS
from bench.tables import COUNTS
from fastgb import Booster

FOR_SPEED = {"cpu_act", "fashion_mnist", "house_16h", "kdd99", "lightgbm_rank", "pol"}
TABLES = tuple(sorted(tables.REAL - FOR_SPEED))
LOSSES = (
    f"The loss is log loss on classes, Poisson deviance on {' and '.join(COUNTS)}, and otherwise RMSE. Every fifth "
    "shuffled row is a test row, and a table of under 10,000 rows gets the mean of five folds."
)


def fit(name: str, split: tables.Split, **settings: Any) -> Booster:
    usual = {"loss": tables.own_loss_name(name), "n_jobs": N_THREADS, "verbose": False}
    return Booster(**usual | settings).fit(split.X, split.y)


def mean_loss(name: str, models: list[Booster], splits: list[tables.Split]) -> float:
    def loss(model: Booster, split: tables.Split) -> float:
        if name in COUNTS:
            return mean_poisson_deviance(split.y_test, model.predict(split.X_test))
        return tables.model_loss(name, model, split)

    return fmean(map(loss, models, splits, strict=True))
