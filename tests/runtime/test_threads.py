import _thread
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

from fastgb import Booster, random_search
from fastgb.runtime.threads import LIMIT_VARIABLES, map_on_threads, threads_for
from tests.support import POLICIES, TASKS, fingerprint, make_table, make_weights, run_python


@pytest.mark.parametrize(
    ("task", "n_columns", "settings"),
    [
        ("amounts", 3, {"max_depth": 7}),
        ("two classes", 20, {"min_samples_leaf": 5, "reg_alpha": 0.5, "subsample": 0.7, "colsample": 0.7}),
        ("four classes", 9, {"subsample": 0.5, "sampling": "gradient", "early_stopping_rounds": 2}),
    ],
)
@pytest.mark.parametrize("policy", POLICIES)
def test_the_same_bits_at_any_thread_count(internals, policy, task, n_columns, settings):
    X, y = make_table(70_001, n_columns, task, missing=0.02)
    weights, prints = None if task == "amounts" else make_weights(len(y)), set()
    for n_jobs in (1, 2, 3, 8):
        model = Booster(loss=TASKS[task], grow_policy=policy, n_estimators=2, n_jobs=n_jobs, **settings)
        prints.add(fingerprint(model.fit(X, y, sample_weight=weights), X))
        assert internals.trees[-1].n_threads == n_jobs
        assert internals.trees[-1].can_sweep
    assert len(prints) == 1


@pytest.mark.parametrize(
    ("n_cores", "n_jobs", "expected"), [(1, None, 1), (3, None, 3), (3, -1, 3), (3, -2, 2), (2, -9, 1)]
)
def test_threads_follow_the_cores_that_the_process_may_use(internals, monkeypatch, n_cores, n_jobs, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: n_cores)
    for name in LIMIT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    Booster(n_estimators=1, n_jobs=n_jobs).fit(*make_table(20_000))
    assert internals.trees[0].n_threads == expected


@pytest.mark.parametrize(
    ("omp", "numba", "n_jobs", "expected"),
    [
        ("3", "", None, 3),
        ("", "2", -1, 2),
        ("3", "5", -2, 2),
        ("4, 2", "", None, 4),
        ("64", "", None, 8),
        ("0", "many", None, 8),
        ("1", "1", 6, 6),
    ],
)
def test_the_environment_limits_all_but_a_positive_n_jobs(monkeypatch, omp, numba, n_jobs, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    assert threads_for(100, n_jobs) == expected


def test_joblibs_workers_keep_to_their_share_of_the_cores():
    run_python("""
        import threading
        import joblib
        from fastgb import Booster
        from tests.support import make_table

        def threads_started():
            joblib.cpu_count = lambda: 8
            counts, before = [], threading.active_count()
            count = lambda _: counts.append(threading.active_count())
            Booster(n_estimators=1).fit(*make_table(20_000), callbacks=count)
            return counts[0] - before

        with joblib.parallel_config("loky", inner_max_num_threads=3):
            assert joblib.Parallel(2)(joblib.delayed(threads_started)() for _ in range(2)) == [2, 2]
    """)


@pytest.mark.parametrize("n_granted", [0, 1])
def test_a_thread_that_cannot_start_means_fewer_threads(monkeypatch, n_granted):
    X, y = make_table(40_000, n_values=30)

    def answers():
        model = Booster(n_estimators=20, categorical_features=[0, 1, 2], n_jobs=4).fit(X, y)
        search = random_search(Booster(n_estimators=2, n_jobs=4), X[:300], y[:300], n_trials=4, cv=2)
        return fingerprint(model, X), model.shap_values(X[:3000]).tobytes(), search.trials["fold_0"].tolist()

    def start_if_granted(thread):
        if threading.active_count() >= most:
            refused.append(thread)
            raise RuntimeError("can't start new thread")
        start(thread)

    expected, refused = answers(), []
    start, most = threading.Thread.start, threading.active_count() + n_granted
    monkeypatch.setattr(threading.Thread, "start", start_if_granted)
    assert answers() == expected
    assert refused


def test_a_map_keeps_its_order_and_raises_the_earliest_error():
    def refuse_large(number):
        if number >= 20:
            time.sleep(0.05 * (number == 20))
            raise ValueError(number)

    assert map_on_threads(lambda number: -number, range(500), 4) == list(range(0, -500, -1))
    with pytest.raises(ValueError, match=r"^20$"):
        map_on_threads(refuse_large, range(500), 4)


def test_fits_and_predictions_from_several_threads_at_once():
    X, y = make_table(20_000, task="two classes")
    shared = Booster(n_estimators=30, n_jobs=2).fit(X, y)

    def job(seed):
        own = Booster(n_estimators=4, subsample=0.5, random_state=seed, n_jobs=2).fit(X, y)
        return fingerprint(own, X), shared.predict_proba(X[seed:]).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(8))) == list(map(job, range(8)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_give_the_parents_answers():
    run_python("""
        import multiprocessing
        from fastgb import Booster
        from tests.support import fingerprint, make_table

        X, y = make_table(40_000)
        inherited = Booster(n_estimators=20, n_jobs=2).fit(X, y)

        def job(_):
            return fingerprint(inherited, X), fingerprint(Booster(n_estimators=3, n_jobs=2).fit(X, y), X)

        expected = job(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(job, range(2)).get(60) == [expected] * 2
    """)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_is_heard_and_leaves_no_thread_and_the_old_model(n_jobs):
    X, y = make_table(50_000, 10)
    model = Booster(n_estimators=3000, n_jobs=n_jobs).fit(X[:20], y[:20])
    expected, threads = model.predict(X[:20]), set(threading.enumerate())
    timer = threading.Timer(0.2, _thread.interrupt_main)
    started = time.monotonic()
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        timer.cancel()
        timer.join()
    assert time.monotonic() - started < 3  # loose, for busy machines
    assert set(threading.enumerate()) == threads
    assert (model.predict(X[:20]) == expected).all()
