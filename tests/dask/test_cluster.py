import _thread
import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import fastgb
from fastgb import Booster, Dataset, Metric
from fastgb.dask import driver, pauses
from fastgb.errors import NotFittedError
from fastgb.growers.grower import Grower
from tests.support import assert_same_model, make_table, make_weights

X, y = make_table(3000, missing=0.05)
CHUNKS = 0, 1, 1200, 0, 799, 1000


def start(n_workers, **options):
    options |= {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health page needs a free port even so
    return LocalCluster(n_workers=n_workers, threads_per_worker=1, **options)


@pytest.fixture(scope="module")
def client():
    """Its workers are threads of this process."""
    with start(3, processes=False, protocol="tcp://") as cluster, Client(cluster) as client:
        yield client


def spread(client, values, chunks=CHUNKS):
    """A Dask array whose chunks lie on the workers in turn, and may be rebuilt on any."""
    workers, pieces = sorted(client.nthreads()), np.split(values, np.cumsum(chunks)[:-1])
    futures = [
        client.submit(np.copy, piece, workers=workers[number % len(workers)], allow_other_workers=True, pure=False)
        for number, piece in enumerate(pieces)
    ]
    client.gather(futures)
    return da.concatenate([da.from_delayed(f, each.shape, each.dtype) for f, each in zip(futures, pieces, strict=True)])


def assert_nothing_is_left(client):
    def tasks(dask_worker):
        return [key for key in map(str, dask_worker.state.tasks) if key.startswith(("_work", "Mailbox", "tuple"))]

    stacks = [frame for top in sys._current_frames().values() for frame in iter_frames(top)]
    assert not [frame for frame in stacks if frame.f_code.co_name == "fit_shares"]
    for _ in range(500):  # Dask forgets tasks in its own time
        if not any(client.run(tasks).values()):
            return
        time.sleep(0.02)
    pytest.fail(f"Tasks are left: {client.run(tasks)}")


def iter_frames(frame):
    while frame:
        yield frame
        frame = frame.f_back


def test_uneven_and_empty_partitions_give_the_bits_of_one_machine(client):
    weights, settings = make_weights(3000) / 9, {"n_estimators": 60, "early_stopping_rounds": 2, "learning_rate": 0.8}
    weights[1201:2000], (X_valid, y_valid) = 0, make_table(300, seed=1)
    valid = Dataset(X_valid, y_valid, sample_weight=weights[:300])
    alone = Booster(**settings).fit(X, y, sample_weight=weights, eval_set=[(X_valid, -y_valid), valid])
    sets = [(X_valid, -y_valid), (X_valid, y_valid, weights[:300])]
    model = fastgb.dask.fit(
        Booster(**settings),
        spread(client, X),
        da.from_array(y, 700),
        sample_weight=da.from_array(weights, -1),
        eval_set=[tuple(da.from_array(each, 200) for each in arrays) for arrays in sets],
    )
    assert_same_model(alone, model, X)
    assert (model.params_, model.stop_reason_) == (alone.params_, "early_stopping")
    assert_nothing_is_left(client)


def test_a_frame_is_fitted_and_predicted_and_the_rounds_are_chosen(client):
    frame = pd.DataFrame(X, columns=list("abcde")).assign(label=np.where(y > 2, "high", "low"))
    frame["e"] = [f"level {number // 100}" for number in range(3000)]
    table = dd.from_pandas(frame, npartitions=5)
    table = table[(table.index.to_series() < 500) | (table.index.to_series() > 1300)]  # one partition is left empty
    model = fastgb.dask.fit(Booster(early_stopping_rounds=3, learning_rate=0.5), table[list("abcde")], table["label"])
    assert (model.stop_reason_, model.params_["validation_fraction"]) == ("early_stopping", 0.1)
    rows, labels = table.compute(), fastgb.dask.predict(model, table).compute()
    assert_array_equal(labels, model.predict(rows))
    assert labels.index.equals(rows.index)
    assert (labels == rows["label"]).mean() > 0.8
    shares = fastgb.dask.predict_proba(model, table).compute()
    assert list(shares) == ["high", "low"]
    assert_array_equal(shares, model.predict_proba(rows))


@pytest.mark.parametrize("settings", [{}, {"loss": "quantile", "quantiles": [0.1, 0.5, 0.9]}])
def test_arrays_are_predicted_chunk_by_chunk(settings):
    model = Booster(n_estimators=2, **settings).fit(X, y)
    predicted = fastgb.dask.predict(model, da.from_array(X, (CHUNKS, 2)))
    assert predicted.shape == model.predict(X).shape
    assert_array_equal(predicted.compute(), model.predict(X))
    with pytest.raises(ValueError, match="3 features"):
        fastgb.dask.predict(model, da.from_array(X[:, :3]))
    with pytest.raises(NotFittedError):
        fastgb.dask.predict(Booster(), da.from_array(X))


def test_all_workers_get_one_seed_from_a_generator(client):
    settings = {"n_estimators": 3, "subsample": 0.5}
    model = Booster(**settings, random_state=np.random.default_rng(5))
    alone = Booster(**settings, random_state=np.random.default_rng(5))
    for _ in range(2):
        assert_same_model(alone.fit(X, y), fastgb.dask.fit(model, spread(client, X), spread(client, y)), X)


def test_a_mask_marks_categorical_columns(client):
    table = np.floor(X * 5)
    model = Booster(n_estimators=3, categorical_features=np.arange(5) == 2)
    fastgb.dask.fit(model, spread(client, table), spread(client, y))
    assert_same_model(Booster(n_estimators=3, categorical_features=[2]).fit(table, y), model, table)


def test_two_fits_share_workers_of_one_thread(client):
    arrays, seeds = (spread(client, X), spread(client, y)), [1, 2]
    models = [Booster(n_estimators=5, subsample=0.5, random_state=seed) for seed in seeds]
    with ThreadPoolExecutor(2) as pool:
        for model in pool.map(lambda each: fastgb.dask.fit(each, *arrays, client=client), models):
            assert_same_model(model, Booster(**model.get_params()).fit(X, y), X)


def test_an_error_on_one_worker_reaches_the_caller_and_frees_the_others(client):
    labels = np.abs(y)
    labels[-1] = -1
    with pytest.raises(ValueError, match="y is negative in 1 row"):
        fastgb.dask.fit(Booster(loss="poisson"), spread(client, X), spread(client, labels))
    assert_nothing_is_left(client)


def test_an_interrupt_stops_the_workers(client, monkeypatch):
    grow, once = Grower.grow, threading.Lock()

    def interrupting(*arguments):
        if once.acquire(blocking=False):
            _thread.interrupt_main()
        return grow(*arguments)

    monkeypatch.setattr(Grower, "grow", interrupting)
    with pytest.raises(KeyboardInterrupt):
        fastgb.dask.fit(Booster(n_estimators=10**6), spread(client, X), spread(client, y))
    assert_nothing_is_left(client)


@pytest.mark.parametrize(
    ("settings", "arguments", "name"),
    [
        ({"boosting": "ordered"}, {}, "boosting='ordered'"),
        ({"loss": "lambdarank"}, {}, "lambdarank"),
        ({"loss": lambda y, raw: (raw - y, 1)}, {}, "user's loss"),
        ({"eval_metric": ["loss", "auc"]}, {}, "auc"),
        ({"eval_metric": Metric(max, True)}, {}, "max"),
        ({}, {"time": y}, "time"),
        ({}, {"callbacks": []}, "callbacks"),
        ({}, {"sample_weight": y}, "sample_weight must be a Dask"),
        ({}, {"sample_weight": dd.from_array(y, 1000)}, "sample_weight has 3 partition"),
        ({}, {"eval_set": [1]}, "eval_set must be"),
    ],
)
def test_what_cannot_be_distributed_is_refused_before_any_work(settings, arguments, name):
    unread = da.from_delayed(dask.delayed(pytest.fail)("It was computed."), X.shape, float)
    with pytest.raises((TypeError, ValueError), match=name):
        fastgb.dask.fit(Booster(**settings), unread, da.from_array(y), **arguments)


def test_bad_partitions_are_named(client):
    table, labels = da.from_array(X, (1000, -1)), da.from_array(y, 1000)
    with pytest.raises(ValueError, match="X has no rows"):
        fastgb.dask.fit(Booster(), table, labels, sample_weight=0 * labels)
    with pytest.raises(ValueError, match="y has 999 values"):
        fastgb.dask.fit(Booster(), table, labels[1:])
    with pytest.raises(TypeError, match="Sparse partitions"):
        fastgb.dask.fit(Booster(), table.map_blocks(csr_array), labels)


def test_a_partition_that_cannot_be_rebuilt_is_an_error():
    with start(2, processes=False, protocol="tcp://") as cluster, Client(cluster) as client:
        scattered = da.from_delayed(client.scatter(X, [cluster.workers[0].address]), X.shape, float)
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(RuntimeError, match="cannot be rebuilt"):
            fastgb.dask.fit(Booster(), scattered, da.from_array(y), client=client)


@pytest.fixture
def fill_memory(client, monkeypatch):
    """A function that makes a worker's memory look full, or free again, and waits until Dask has acted on that."""
    workers = {worker.address: worker for worker in client.cluster.workers.values()}

    def fill(address, is_full=True):
        worker = workers[address]
        n_bytes = int(0.9 * worker.memory_manager.memory_limit) if is_full else 0
        worker.monitor.get_process_memory = lambda: n_bytes
        while (address in pauses.paused_workers(client)) != is_full:
            time.sleep(0.01)

    monkeypatch.setattr(pauses, "MOST_PAUSED_SECONDS", 0.2)
    yield fill
    for address in workers:
        fill(address, False)


def after_sharing_out(monkeypatch, action):
    share_out = driver.share_out

    def shared_out(*arguments):
        shares = share_out(*arguments)
        action()
        return shares

    monkeypatch.setattr(driver, "share_out", shared_out)


def assert_fits(arrays):
    assert_same_model(Booster(n_estimators=3).fit(X, y), fastgb.dask.fit(Booster(n_estimators=3), *arrays), X)


def test_a_worker_that_is_paused_before_the_fit_stays_out(client, fill_memory):
    arrays = spread(client, X), spread(client, y)
    fill_memory(sorted(client.nthreads())[2])
    assert_fits(arrays)


def test_a_paused_worker_is_passed_over_if_another_has_its_partition(client, fill_memory):
    paused = min(client.nthreads())
    partitions = client.scatter([(X, y), (X + 1, y), (X + 2, y)], broadcast=True)
    fill_memory(paused)
    assert paused not in driver.share_out(client, [partitions])


def test_a_worker_that_is_paused_while_it_trains_goes_on(client, fill_memory, monkeypatch):
    grow = Grower.grow

    def pausing(*arguments):
        fill_memory(get_worker().address)
        time.sleep(0.6)  # so that the client looks several times
        return grow(*arguments)

    alone = Booster(n_estimators=3).fit(X, y)
    monkeypatch.setattr(Grower, "grow", pausing)
    assert_same_model(alone, fastgb.dask.fit(Booster(n_estimators=3), spread(client, X), spread(client, y)), X)


def test_a_brief_pause_only_delays_the_fit(client, fill_memory, monkeypatch):
    def pause_briefly():
        for address in client.nthreads():
            fill_memory(address)
        for address in client.nthreads():
            threading.Timer(1.2, fill_memory, [address, False]).start()

    monkeypatch.setattr(pauses, "MOST_PAUSED_SECONDS", 30)
    after_sharing_out(monkeypatch, pause_briefly)
    assert_fits([spread(client, X), spread(client, y)])


def test_a_paused_worker_that_still_reads_a_partition_is_waited_for(client, fill_memory, monkeypatch):
    def read():
        time.sleep(2.5)
        return X

    address = min(client.nthreads())
    reading = client.submit(read, workers=[address])
    while not client.run(lambda dask_worker: len(dask_worker.active_keys))[address]:
        time.sleep(0.01)
    fill_memory(address)
    monkeypatch.setattr(pauses, "MOST_PAUSED_SECONDS", 1.2)  # longer than a heartbeat, which tells what a worker runs
    assert_fits([da.from_delayed(reading, X.shape, float), da.from_array(y, -1)])


def test_a_lasting_pause_of_a_worker_with_rows_is_an_error_that_names_it(client, fill_memory, monkeypatch):
    paused = sorted(client.nthreads())[2]
    after_sharing_out(monkeypatch, lambda: fill_memory(paused))
    with pytest.raises(RuntimeError, match=rf"worker\(s\) {paused}, which Dask has paused for lack of memory"):
        fastgb.dask.fit(Booster(n_estimators=3), spread(client, X), spread(client, y))
    assert_nothing_is_left(client)


def test_a_cluster_that_is_all_paused_is_an_error(client, fill_memory):
    addresses = sorted(client.nthreads())
    for address in addresses:
        fill_memory(address)
    with pytest.raises(RuntimeError, match=", ".join(addresses)):
        fastgb.dask.fit(Booster(n_estimators=3), da.from_array(X, (100, -1)), da.from_array(y, 100))
    assert_nothing_is_left(client)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_worker_that_dies_costs_only_time(victim, tmp_path):
    def watch(doomed, log):
        """Note each tree that is grown, and end the doomed worker's process in the middle of its eighth."""
        grow, count = Grower.grow, iter(range(1, 999))

        def watched(*arguments):
            if next(count) == 8 and get_worker().address == doomed:
                os._exit(1)
            with open(log, "a") as file:
                print(get_worker().address, file=file)
            return grow(*arguments)

        Grower.grow = watched

    settings = {"n_estimators": 12, "subsample": 0.7}
    with start(2, processes=True) as cluster, Client(cluster, set_as_default=False) as client:
        workers = sorted(client.nthreads())
        client.run(watch, workers[victim], tmp_path / "log")
        arrays = spread(client, X, [1000, 2000]), spread(client, y, [1000, 2000])
        model = fastgb.dask.fit(Booster(**settings), *arrays, client=client)
        assert workers[victim] not in client.nthreads()
        assert_nothing_is_left(client)
    assert_same_model(Booster(**settings).fit(X, y), model, X)
    assert 12 <= (tmp_path / "log").read_text().split().count(workers[1 - victim]) <= 14


@pytest.mark.parametrize("n_jobs", [None, -1])
def test_a_fit_takes_its_workers_threads_whatever_the_environment_says(client, internals, monkeypatch, n_jobs):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as Dask's nanny does
    for worker in client.cluster.workers.values():
        monkeypatch.setattr(worker.state, "nthreads", 3)
    table, labels = make_table(30_000)
    fastgb.dask.fit(Booster(n_estimators=1, n_jobs=n_jobs), da.from_array(table, -1), da.from_array(labels, -1))
    assert [tree.n_threads for tree in internals.trees] == [3]
