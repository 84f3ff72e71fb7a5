import errno
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from fastgb import Booster, Checkpoint, Dataset, FastGBRegressor
from fastgb.errors import CheckpointWarning, ModelFileError
from fastgb.formats import container
from fastgb.growers.grower import Grower
from fastgb.kernels.tree import NODE
from tests.mixed import make_level_table
from tests.support import POLICIES, ROOT, assert_same_model, make_table, make_weights

NUMBERS, y = make_table(900, missing=0.05)
X = pd.DataFrame(NUMBERS, columns=list("abcde")).assign(level=(np.arange(900) * 7 % 40).astype(str))
y = y + np.arange(900) * 7 % 40 % 3


class Killed(Exception):
    pass


@pytest.fixture
def growing(monkeypatch):
    """It counts the trees that are grown, and fails at the `last`."""
    grow = Grower.grow

    def counted(*arguments):
        counted.count += 1
        if counted.count == counted.last:
            raise Killed
        return grow(*arguments)

    counted.count, counted.last = 0, None
    monkeypatch.setattr(Grower, "grow", counted)
    return counted


def assert_same_fit(first, second):
    assert_same_model(first, second, X)
    assert (first.params_, first.stop_reason_) == (second.params_, second.stop_reason_)


STOPPING = {"n_estimators": 200, "early_stopping_rounds": 6, "learning_rate": 0.5}


@pytest.mark.parametrize(
    ("settings", "labels", "arguments"),
    [
        (STOPPING, y, {"sample_weight": make_weights(900), "offset": y / 9}),
        (STOPPING | {"loss": "log_loss", "max_leaves": 9}, np.digitize(y, [2, 4]), {}),
        (
            STOPPING | {"loss": "log_loss", "multi_output": "shared", "learning_rate": 0.2},
            np.arange(900) % 2 + np.digitize(y, range(9)),
            {},
        ),
        (STOPPING | {"boosting": "ordered", "subsample": 0.7, "grow_policy": "symmetric"}, y, {}),
        ({"n_estimators": 8, "n_models": 3, "subsample": 0.5, "sampling": "gradient", "colsample": 0.6}, y, {}),
        ({"n_estimators": 12, "loss": "quantile", "quantiles": [0.2, 0.8]}, y, {"eval_set": (X[:99], y[:99])}),
        ({"n_estimators": 20}, y, {"callbacks": [lambda round_: round_.n_rounds == 15]}),
    ],
)
def test_a_fit_that_fails_again_and_again_ends_in_the_same_model(settings, labels, arguments, growing, tmp_path):
    whole, n_trees = Booster(**settings).fit(X, labels, **arguments), growing.count
    arguments = arguments | {"callbacks": [*arguments.get("callbacks", ()), Checkpoint(tmp_path / "fit", 0)]}
    for _ in range(3):
        growing.last = growing.count + n_trees // 3
        with pytest.raises(Killed):
            Booster(**settings).fit(X, labels, **arguments)
    growing.count, growing.last = 0, None
    assert_same_fit(whole, Booster(**settings).fit(X, labels, **arguments))
    assert 0 < growing.count <= 11  # a failure costs a round at most
    assert_same_model(whole, Booster.load(tmp_path / "fit"), X)


@pytest.mark.parametrize("policy", POLICIES)
def test_splits_on_sets_are_replayed(policy, growing, tmp_path):
    table, labels = make_level_table(4000, [6, 10])
    settings = {"n_estimators": 8, "grow_policy": policy, "categorical_features": [0, 1], "max_combination_size": 1}
    whole = Booster(**settings).fit(table, labels)
    growing.count, growing.last = 0, 6
    with pytest.raises(Killed):
        Booster(**settings).fit(table, labels, callbacks=Checkpoint(tmp_path / "fit", 0))
    assert "set" in set(Booster.load(tmp_path / "fit").trees_to_frame().kind)
    assert_same_model(whole, Booster(**settings).fit(table, labels, callbacks=Checkpoint(tmp_path / "fit", 0)), table)
    assert growing.count == 6 + 3


@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
def test_an_automatic_fit_goes_on_in_any_of_its_runs(share, growing, tmp_path):
    settings, path = {"learning_rate": 0.4}, tmp_path / "fit"
    whole, n_trees = Booster(**settings).fit(X, y), growing.count
    growing.count, growing.last = 0, round(share * n_trees)
    with pytest.raises(Killed):
        Booster(**settings).fit(X, y, callbacks=Checkpoint(path, 0))
    assert np.corrcoef(Booster.load(path).predict(X), y)[0, 1] > 0.5
    assert_same_fit(whole, Booster(**settings).fit(X, y, callbacks=Checkpoint(path)))
    assert growing.count == n_trees + 1


def test_the_file_is_the_model_so_far_with_the_earlier_one_in_front(growing, tmp_path):
    first, checkpoint = Booster(n_estimators=3).fit(X, y), Checkpoint(tmp_path / "fit", every_seconds=0)
    whole = Booster(n_estimators=9).fit(X, y, init_model=first)
    growing.last = growing.count + 5
    with pytest.raises(Killed):
        Booster(n_estimators=9).fit(X, y, init_model=first, callbacks=checkpoint)
    so_far = Booster.load(checkpoint.path)
    assert (so_far.n_rounds_, so_far.stop_reason_) == (7, "checkpoint")
    assert (so_far.predict_raw(X) == whole.predict_raw(X, n_rounds=7)).all()
    assert_same_fit(whole, Booster(n_estimators=9).fit(X, y, init_model=first, callbacks=checkpoint))


def test_saves_wait_for_their_time_and_a_finished_fit_grows_nothing_more(growing, tmp_path):
    seen, checkpoint = [], Checkpoint(tmp_path / "fit", every_seconds=1e6)
    watch = lambda _: seen.append(Booster.load(checkpoint.path).n_rounds_)  # noqa: E731
    first = FastGBRegressor(n_estimators=4).fit(X, y, callbacks=[checkpoint, watch])
    again = FastGBRegressor(n_estimators=4, n_jobs=1).fit(X, y, callbacks=[checkpoint, watch])
    assert (seen, growing.count) == ([1] * 4 + [4] * 4, 4)
    assert_same_model(first.booster_, again.booster_, X)


@pytest.mark.parametrize(
    "error", [PermissionError(errno.EACCES, "In use"), OSError(errno.ENOSPC, "Full"), MemoryError()]
)
def test_failed_writes_warn_once_and_the_next_one_catches_up(error, monkeypatch, tmp_path):
    def fail(*_):
        raise error

    def watch(round_):
        saved.append(Booster.load(tmp_path / "fit").n_rounds_)
        monkeypatch.setattr(os, "replace", fail if round_.n_rounds in (2, 3, 4) else replace)

    saved, replace = [], os.replace
    with pytest.warns(CheckpointWarning, match=f"{type(error).__name__}.*goes on") as warned:
        model = Booster(n_estimators=7).fit(X, y, callbacks=[Checkpoint(tmp_path / "fit", 0), watch])
    assert (saved, len(warned)) == ([1, 2, 2, 2, 2, 6, 7], 1)
    assert_same_fit(model, Booster(n_estimators=7).fit(X, y))
    assert os.listdir(tmp_path) == ["fit"]


def test_a_failed_write_is_tried_again_before_the_next_is_due(monkeypatch, tmp_path):
    def write_later(*arguments):
        monkeypatch.setattr(container, "write", write)
        raise OSError(errno.EIO, "Away")

    write, exists = container.write, []
    monkeypatch.setattr(container, "write", write_later)
    monkeypatch.setattr("fastgb.training.resuming.checkpoint.RETRY_SECONDS", 0)
    callbacks = [Checkpoint(tmp_path / "fit", 1e6), lambda _: exists.append((tmp_path / "fit").exists())]
    with pytest.warns(CheckpointWarning):
        Booster(n_estimators=3).fit(X, y, callbacks=callbacks)
    assert exists == [False, True, True]


def test_a_fit_outlives_its_checkpoints_folder(tmp_path):
    def remove(round_):
        if round_.n_rounds == 1:
            shutil.rmtree(tmp_path / "folder")

    (tmp_path / "folder").mkdir()
    with pytest.warns(CheckpointWarning, match="has ended.*Save the model itself"):
        model = Booster(n_estimators=3).fit(X, y, callbacks=[Checkpoint(tmp_path / "folder" / "fit"), remove])
    assert model.n_rounds_ == 3


def test_a_reader_that_holds_the_file_open_does_not_end_the_fit(tmp_path):
    """Windows refuses to replace such a file."""

    def read(round_):
        if round_.n_rounds == 2:
            readers.enter_context(open(tmp_path / "fit", "rb"))  # noqa: SIM115
        if round_.n_rounds == 4:
            readers.close()

    expectation = pytest.warns(CheckpointWarning, match="PermissionError") if os.name == "nt" else nullcontext()
    with ExitStack() as readers, expectation:
        model = Booster(n_estimators=6).fit(X, y, callbacks=[Checkpoint(tmp_path / "fit", 0), read])
    assert_same_model(model, Booster.load(tmp_path / "fit"), X)


def test_a_fit_that_ran_out_of_time_ends_there_again(tmp_path):
    model, checkpoint = Booster(n_estimators=10**6, time_limit=0.05), Checkpoint(tmp_path / "fit")
    n_rounds = model.fit(X, y, callbacks=checkpoint).n_rounds_
    assert (model.fit(X, y, callbacks=checkpoint).n_rounds_, model.stop_reason_) == (n_rounds, "time_limit")


def test_a_process_that_is_killed_goes_on_when_it_is_run_again(tmp_path):
    script = f"""
from fastgb import Booster, Checkpoint
from tests.support import make_table
report = lambda round_: print(flush=True) if round_.n_rounds < 100 else input()  # it must not finish
callbacks = [Checkpoint({str(tmp_path / "fit")!r}, 0), report]
Booster(n_estimators=10**5, early_stopping_rounds=150, subsample=0.5).fit(*make_table(900), callbacks=callbacks)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        for _ in range(10):
            process.stdout.readline()
        process.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    assert Booster.load(tmp_path / "fit").stop_reason_ == "checkpoint"
    table, model = make_table(900), Booster(n_estimators=10**5, early_stopping_rounds=150, subsample=0.5)
    resumed = Booster(**model.get_params()).fit(*table, callbacks=Checkpoint(tmp_path / "fit"))
    assert_same_model(model.fit(*table), resumed, table[0])


@pytest.mark.parametrize(
    ("what", "settings", "arguments"),
    [
        ("settings", {"random_state": 1}, {}),
        ("settings", {"eval_metric": "mae"}, {}),
        ("data", {}, {"y": y[::-1]}),
        ("data", {}, {"X": X.assign(a=X["a"] + 1e-9)}),
        ("data", {}, {"X": X.assign(level=X["level"] + "a")}),
        ("data", {}, {"sample_weight": make_weights(900)}),
        ("data", {}, {"eval_set": (X, y)}),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused_and_kept(what, settings, arguments, tmp_path):
    same = {"X": X, "y": y, "callbacks": Checkpoint(tmp_path / "fit")}
    Booster(n_estimators=2).fit(**same)
    content = (tmp_path / "fit").read_bytes()
    with pytest.raises(ValueError, match=f"is of a fit with other {what}"):
        Booster(n_estimators=2, **settings).fit(**same | arguments)
    assert (tmp_path / "fit").read_bytes() == content


def test_a_users_loss_is_told_from_another_of_its_name(tmp_path):
    def fit(limit):
        model = Booster(n_estimators=2, loss=lambda y, raw: (np.clip(raw - y, -limit, limit), 1.0))
        return model.fit(X, y, callbacks=Checkpoint(tmp_path / "fit"))

    assert_same_model(fit(1), fit(1), X)
    with pytest.raises(ValueError, match="other settings"):
        fit(2)


@pytest.mark.parametrize("form", [np.asarray, csr_array, lambda X: Dataset.from_batches(lambda: [(X, y)])])
def test_every_form_of_table_is_told_from_another(form, tmp_path):
    def fit(values):
        table = form(values)
        Booster(n_estimators=2).fit(
            table, None if isinstance(table, Dataset) else y, callbacks=Checkpoint(tmp_path / "a")
        )

    fit(NUMBERS)
    fit(NUMBERS.copy())
    with pytest.raises(ValueError, match="other data"):
        fit(NUMBERS[::-1])


def test_files_that_are_no_checkpoints_are_refused(tmp_path):
    path, model = tmp_path / "fit", Booster(n_estimators=2)
    model.fit(X, y, callbacks=Checkpoint(path))
    header, arrays = container.read(path)
    arrays["trees_0"].view(NODE)["column"] = 999
    container.write(path, header, arrays)
    with pytest.raises(ValueError, match="stored tree does not fit"):
        model.fit(X, y, callbacks=Checkpoint(path))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ModelFileError, match="damaged"):
        model.fit(X, y, callbacks=Checkpoint(path))
    model.save(path)
    with pytest.raises(ModelFileError, match="a saved model, not a checkpoint"):
        model.fit(X, y, callbacks=Checkpoint(path))


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(ValueError, match="every_seconds"):
        Checkpoint("fit", every_seconds=-1)
    with pytest.raises(TypeError, match="path"):
        Checkpoint(None)
    with pytest.raises(TypeError, match="at most one Checkpoint"):
        Booster().fit(X, y, callbacks=[Checkpoint(tmp_path / "a"), Checkpoint(tmp_path / "b")])
    with pytest.raises(OSError, match="nowhere"):
        Booster().fit(X, y, callbacks=Checkpoint(tmp_path / "nowhere" / "fit"))
