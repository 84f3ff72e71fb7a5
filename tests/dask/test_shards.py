"""Workers as plain threads, which exchange their values through queues."""

import operator
import queue
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from fastgb import Booster, Dataset
from fastgb.booster import set_fit
from fastgb.dask.all_rows import WorkersRows
from fastgb.dask.exchange import Abandoned
from fastgb.dask.shard import Share, count_rows, fit_shares
from fastgb.losses.choice import BUILDERS
from fastgb.params import Params
from fastgb.runtime.exact_sums import exact_mean, exact_quantiles
from fastgb.training.resuming.journal import Journal
from tests.mixed import make_level_table, splits_of
from tests.support import POLICIES, assert_same_model, make_table, make_weights


class Threads(WorkersRows):
    def __init__(self, rank, size, queues):
        super().__init__(rank, size)
        self.queues = queues

    def send(self, to, value):
        self.queues[self.rank, to].put(value)

    def receive(self, sender):
        if (value := self.queues[sender, self.rank].get(timeout=200)) is Abandoned:
            raise Abandoned
        return value


def on_threads(size, function):
    queues = {(sender, to): queue.SimpleQueue() for sender in range(size) for to in range(size)}

    def work(rank):
        try:
            return function(Threads(rank, size, queues))
        except Abandoned:
            return None  # another thread has the error
        except BaseException:
            for each in queues.values():
                each.put(Abandoned)
            raise

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(work, range(size)))


def deal(table, n_workers, cuts):
    """The partitions between the `cuts` go to the workers in turn."""
    partitions = [tuple(each[first:end] for each in table) for first, end in pairwise([0, *cuts, len(table[0])])]
    ends = np.cumsum([0, *map(count_rows, partitions)]).tolist()
    shares = defaultdict(lambda: Share([], [], ends[-1]))
    for number, partition in enumerate(partitions):
        shares[number % n_workers].partitions.append(partition)
        shares[number % n_workers].first_rows.append(ends[number])
    return shares


def fit_on_threads(settings, table, n_workers=3, cuts=(1, 700, 1900, 2000), eval_set=None, journals=None):
    """The eval set has two partitions, so that a third worker has none of it."""
    shares = [deal(table, n_workers, cuts), *([deal(eval_set, n_workers, [100])] if eval_set else [])]

    def work(all_rows):
        journal = journals[all_rows.rank] if journals else Journal([])
        return fit_shares(Params(**settings), [each[all_rows.rank] for each in shares], all_rows, journal, 0.0)

    models = []
    for fit in on_threads(n_workers, work):
        models.append(Booster())
        set_fit(models[-1], fit)
    assert_same_model(models[0], models[-1], table[0])
    return models[0]


def assert_as_on_one_machine(settings, table, eval_set=None, **layout):
    def dataset(X, y, weights=None):
        return Dataset(X, y, sample_weight=weights)

    alone = Booster(**settings).fit(dataset(*table), eval_set=eval_set and dataset(*eval_set))
    shared = fit_on_threads(settings, table, eval_set=eval_set, **layout)
    assert_same_model(alone, shared, table[0])
    assert (shared.params_, shared.stop_reason_) == (alone.params_, alone.stop_reason_)
    return shared


@pytest.mark.parametrize("policy", POLICIES)
def test_sets_of_levels_are_those_of_one_machine(policy):
    X, y = make_level_table(3000, [5, 12, 30])
    order = np.argsort(X[:, 1])  # so that a worker lacks some levels
    frame = pd.DataFrame(X[order]).add_prefix("c").astype(dict.fromkeys(["c0", "c1", "c2"], "category"))
    settings = {"n_estimators": 4, "grow_policy": policy, "one_hot_max_size": 40}
    assert "set" in set(splits_of(assert_as_on_one_machine(settings, (frame, y[order]))).kind)


@pytest.mark.parametrize("size", range(1, 10))
def test_every_worker_gets_all_values_in_the_order_of_the_ranks(size):
    def work(all_rows):
        sums, peaks = np.full((2, 2), all_rows.rank), np.array([all_rows.rank % 3], np.uint8)
        all_rows.combine([sums], [peaks])
        return all_rows.reduce(str(all_rows.rank), operator.add), sums.tolist(), peaks[0]

    expected = "012345678"[:size], [[sum(range(size))] * 2] * 2, min(size - 1, 2)
    assert on_threads(size, work) == [expected] * size


@pytest.mark.parametrize("is_weighted", [False, True])
def test_combined_means_and_quantiles_are_those_of_all_the_values(is_weighted):
    random, levels = np.random.default_rng(0), [1e-9, 0.1, 0.25, 0.5, 0.9, 1 - 1e-9]
    values = np.r_[random.normal(size=97) * 10.0 ** random.integers(-30, 30, 97), 0.0, -0.0, 0.0]
    weights = random.integers(1, 5, 100).astype(float) if is_weighted else None

    def work(all_rows):
        own = slice(*[0, 0, 30, 100][all_rows.rank : all_rows.rank + 2])
        part = None if weights is None else weights[own]
        return exact_quantiles(values[own], levels, part, all_rows), exact_mean(values[own], part, all_rows)

    expected = np.quantile(values, levels, method="inverted_cdf", weights=weights).tolist(), exact_mean(values, weights)
    assert on_threads(3, work) == [expected] * 3


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("task", ["amounts", "two classes", "four classes"])
def test_rows_sorted_by_label_give_the_bits_of_one_machine(policy, task):
    X, y = make_table(3000, 11, task, missing=0.05)
    X, y = X[np.argsort(y)], np.sort(y)
    X[:2500, 0] = np.nan_to_num(X[:2500, 0])  # only one worker has a missing value
    loss = "log_loss" if task == "four classes" else None
    assert_as_on_one_machine({"loss": loss, "grow_policy": policy, "n_estimators": 4}, (X, y))


@pytest.mark.parametrize(
    "settings",
    [
        {"subsample": 0.5, "colsample": 0.5, "n_models": 2},
        {"subsample": 0.3, "sampling": "gradient", "grow_policy": "symmetric"},
        {"min_samples_leaf": 40, "max_leaves": 20, "reg_alpha": 0.5},
        {"monotone_constraints": {0: 1, 1: -1}, "interaction_constraints": [[0, 1], [1, 2]]},
        {"loss": "quantile", "quantiles": [0.2, 0.9], "subsample": 0.7},
        {"loss": "quantile", "quantiles": [0.2, 0.9], "subsample": 0.7, "multi_output": "shared"},
        {"loss": "absolute_error", "eval_metric": ["mae", "rmse"]},
        {"pair_features": [("ratio", 0, 1)], "variants": [{"max_depth": 2, "pair_features": [("sum", 0, 2)]}]},
        *({"loss": name} for name in BUILDERS if name != "lambdarank"),
        {"max_depth": 12, "n_jobs": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_settings_and_weights_give_the_bits_of_one_machine(settings, is_weighted):
    X, y = make_table(3400)
    weights = make_weights(3400) * np.linspace(0.01, 1, 3400) ** 2 * (np.arange(3400) % 7 != 3)
    rows = (X, np.abs(y), weights)[: 2 + is_weighted]
    table, eval_set = (tuple(each[run] for each in rows) for run in (slice(3000), slice(3000, None)))
    assert_as_on_one_machine({"n_estimators": 4} | settings, table, eval_set)


@pytest.mark.parametrize("n_workers", [1, 2, 5])
def test_early_stopping_and_class_weights_do_not_depend_on_the_workers(n_workers):
    X, y = make_table(2600, task="four classes")
    y = np.array(["a", "b", "c", "c"], object)[y]
    settings = {"n_estimators": 99, "early_stopping_rounds": 3, "learning_rate": 0.7, "class_weight": "balanced"}
    settings["eval_metric"] = ["loss", "accuracy", "f_score"]
    model = assert_as_on_one_machine(settings, (X[:2200], y[:2200]), (X[2200:], y[2200:]), n_workers=n_workers)
    assert model.stop_reason_ == "early_stopping"


@pytest.mark.parametrize("policy", POLICIES)
def test_sampled_edges_rare_values_sparse_panels_and_bundles_are_those_of_one_machine(policy):
    X, y = make_table(150_000, 8)
    random = np.random.default_rng(1)
    X[:, 3:] = np.floor(X[:, 3:] * 3)
    X[[5, 70_001, 149_000], 3], y[[5, 70_001, 149_000]] = [-1, 0.5, 7], 500
    scarce = random.random((len(X), 24), np.float32)
    scarce[scarce > 0.02] = 0
    scarce[:40_000, 0] = 0.5  # one worker's commonest value is its own
    X, y = np.c_[X, scarce], y + 100 * scarce[:, 1] + scarce[:, 0]
    assert any(part.panels for part in Dataset(X, y).parts)
    assert_as_on_one_machine({"n_estimators": 3, "grow_policy": policy}, (X, y), n_workers=2, cuts=[33_333, 140_000])


def test_the_holdout_does_not_depend_on_the_workers_and_leaves_every_class_a_row():
    X, y = make_table(3000, task="four classes")
    y[:12] = np.arange(4, 16)
    settings = {"loss": "log_loss", "n_estimators": 30, "early_stopping_rounds": 2, "validation_fraction": 0.5}
    settings |= {"learning_rate": 0.8, "max_depth": 3}
    first, second = (
        assert_as_on_one_machine(settings, (X, y)),
        fit_on_threads(settings, (X, y), 4, cuts=[2997, 2998, 2999]),
    )
    assert_same_model(first, second, X)
    assert first.stop_reason_ == "early_stopping"
    assert 1400 < first.trees_to_frame()["count"][0] < 1600
    assert np.ptp(first.predict_raw(X[:1], n_rounds=0)) < 10


@pytest.mark.parametrize("settings", [{}, {"subsample": 0.5, "n_jobs": 2, "early_stopping_rounds": 2}], ids=str)
def test_shared_trees_have_the_bits_of_one_machine(settings):
    X, y = make_table(3000, missing=0.05)
    table = X[np.argsort(y)], np.arange(3000) // 500, make_weights(3000)  # no worker has all classes
    assert_as_on_one_machine({"loss": "log_loss", "multi_output": "shared", "n_estimators": 5} | settings, table)


def test_other_workers_go_on_from_the_trees_of_the_first(internals):
    table, settings = make_table(3000), {"n_estimators": 6, "subsample": 0.5}
    journals = [Journal([]) for _ in range(3)]
    whole = fit_on_threads(settings, table, journals=journals)
    ((signature, trees, _),) = journals[1].records
    internals.trees.clear()
    later = [Journal([type(journals[1].records[0])(signature, trees[:4])]) for _ in range(2)]
    assert_same_model(whole, fit_on_threads(settings, table, 2, [1000], journals=later), table[0])
    assert len(internals.trees) == 2 * 2


def test_workers_agree_on_when_the_time_is_up():
    model = fit_on_threads({"n_estimators": 10**6, "time_limit": 0.2}, make_table(3000))
    assert model.stop_reason_ == "time_limit"


def test_histograms_too_large_to_exchange_are_refused():
    with pytest.raises(ValueError, match=r"GB of histograms.*max_depth, max_leaves"):
        fit_on_threads({"n_estimators": 1, "max_depth": 20, "split_search": "exact"}, make_table(3000, 200))


def test_an_ordered_level_that_no_worker_has_keeps_its_place():
    grades = pd.DataFrame({"grade": pd.Categorical(list("edcba"), list("edcba"), ordered=True)})
    codes = np.repeat([1, 2, 3], 100)  # each worker has one level
    model = fit_on_threads({"n_estimators": 9, "loss": "huber"}, (grades.iloc[codes], codes), cuts=[100, 200])
    predicted = model.predict(grades)
    assert predicted[0] == predicted[1] < predicted[2] < predicted[3] == predicted[4]


def make_levels(n_rows, task, seed):
    """Few levels, many, ordered ones, and a signal in a combination."""
    effects, random = np.random.default_rng(0).normal(size=1500), np.random.default_rng(seed)
    few, many, first, second = (random.integers(size, size=n_rows) for size in (4, 500, 25, 25))
    X = "level " + pd.DataFrame({"few": few, "many": many, "first": first, "second": second}).astype(str)
    X["x"], X["grade"] = random.random(n_rows), pd.Categorical.from_codes(first % 5, list("edcba"), ordered=True)
    X.loc[X["x"] < 0.001, "few"] = None
    y = effects[few] + effects[many + 4] + effects[504 + 25 * first + second] + X["x"].to_numpy()
    y += random.normal(size=n_rows)
    return X, y if task == "amounts" else np.digitize(y, [0.5] if task == "two classes" else [-0.5, 0.5, 1.5])


@pytest.mark.parametrize("task", ["amounts", "two classes", "four classes"])
def test_categories_sorted_by_label_give_the_bits_of_one_machine(task):
    (X, y), test = make_levels(12_000, task, 1), make_levels(2000, task, 2)
    order = np.argsort(y)
    settings = {"n_estimators": 8, "learning_rate": 0.4, "loss": "log_loss" if "classes" in task else None}
    shared = assert_as_on_one_machine(settings, (X.iloc[order], y[order]), test, cuts=[3000, 9000, 11_000])
    assert ("first", "second") in set(shared.trees_to_frame()["feature"])


STOPPED = {"n_estimators": 12, "early_stopping_rounds": 3, "learning_rate": 0.5}


@pytest.mark.parametrize("task", ["amounts", "two classes"])
def test_copies_on_other_workers_are_found(task):
    X, y = make_levels(1500, task, 1)
    rows = np.random.default_rng(0).integers(1500, size=3000)
    model = assert_as_on_one_machine(STOPPED, (X.iloc[rows], y[rows]))
    assert "copies" in model._repr_html_()


def test_counts_whose_outcomes_lie_on_other_workers_are_divided():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"shop": [f"s{number % 300}" for number in range(1200)] * 2, "day": np.arange(2400) // 300 % 4})
    wins = random.binomial(9, np.tile(random.uniform(0.05, 0.6, 300), 4))
    model = assert_as_on_one_machine(STOPPED, (X, np.repeat([1, 0], 1200), np.r_[wins, 9 - wins]))
    assert "counts" in model._repr_html_()


def test_divided_counts_with_sparse_panels_give_the_bits_of_one_machine():
    random = np.random.default_rng(0)
    cells = random.integers(1, 200, (12_000, 40)) * (random.random((12_000, 40)) < 0.05)
    X = np.tile(np.c_[random.integers(500, size=12_000), cells], (2, 1))
    wins = 1 + random.binomial(7, np.where(cells[:, 0] > 0, 0.8, 0.3))
    y = np.repeat([1, 0], 12_000)
    weights = np.r_[wins, 9 - wins]
    dataset = Dataset(X, y, sample_weight=weights)
    assert dataset.turns.can_be_divided
    assert any(part.panels for part in dataset.parts)
    assert_as_on_one_machine(STOPPED, (X, y, weights), cuts=[5000, 13_000, 20_000])


def test_the_order_of_a_date_is_seen_across_workers():
    X, y = make_levels(3000, "amounts", 1)
    X["when"] = pd.date_range("2026-01-01", periods=3000, freq="h")
    assert "order of the dates" in assert_as_on_one_machine(STOPPED, (X[["x", "when"]], y))._repr_html_()
    shared, alone = fit_on_threads(STOPPED, (X, y)), Booster(**STOPPED).fit(X, y)
    assert_same_model(shared, fit_on_threads(STOPPED, (X, y), 2, [2999]), X)
    assert shared.history_.min().item() == pytest.approx(alone.history_.min().item(), rel=0.1)


@pytest.mark.parametrize("settings", [{"loss": "quantile", "quantiles": [0.1, 0.9]}, {"loss": "gamma"}], ids=str)
def test_calibration_gives_the_bits_of_one_machine(settings):
    X, y = make_table(2100)
    assert_as_on_one_machine(settings | {"n_estimators": 30, "calibrate": True}, (X, np.exp(2 * y)), cuts=(1, 2, 2099))


def test_categories_give_one_model_on_any_workers():
    X, y = make_levels(3000, "amounts", 1)
    table, settings = (X, y, make_weights(3000)), {"n_estimators": 5, "early_stopping_rounds": 5}
    assert_same_model(fit_on_threads(settings, table), fit_on_threads(settings, table, 2, [2999]), X)
