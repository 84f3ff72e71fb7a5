import json
import time
from collections import Counter

import numpy as np
import pytest

import fastgb
from fastgb import Booster, Dataset, FastGBClassifier
from fastgb.profiling import limits, trace
from fastgb.profiling.totals import KernelTotals
from fastgb.runtime import events
from fastgb.runtime.compiler import KERNEL_NAMES, kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Struct
from fastgb.runtime.thread_pool import ThreadPool
from tests.support import fingerprint, make_table, make_weights


class Amount(Struct):
    value: int


@kernel
def count_rows(amount: Amount, task: int) -> int:
    return amount.value + task


@kernel
def count_nothing(amount: Amount) -> None:
    amount.value += 0


class Counting:
    """Its fit runs a program of known calls and work."""

    def fit(self, n_runs, y):
        amount = Amount(value=100)
        program = Program(Stage(4, (count_rows, amount)), Stage(1, (count_nothing, amount)))
        with ThreadPool(2) as threads:
            for _ in range(n_runs):
                threads.run(program)


def check_accounts(frame):
    assert frame["share"].sum() == pytest.approx(1)
    assert (frame["seconds"] > 0).all()
    assert frame["seconds"].is_monotonic_decreasing
    assert frame["idle"].sum() <= frame.loc["idle", "seconds"] + 1e-4  # calls too short for the clock count 1 ns
    assert "Python" in frame.index


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_rows_add_up_to_the_fit_and_the_model_is_the_usual_one(n_jobs):
    (X, y), weights, moments = make_table(20_000), make_weights(20_000), []
    model, other = (Booster(n_estimators=5, n_jobs=n_jobs) for _ in range(2))
    before = time.perf_counter()
    frame = fastgb.profile(model, X, y, sample_weight=weights, callbacks=lambda _: moments.append(time.perf_counter()))
    assert moments[-1] - moments[0] < frame["seconds"].sum() < time.perf_counter() - before
    check_accounts(frame)
    assert frame["calls"].count() > 5
    assert fingerprint(model, X) == fingerprint(other.fit(X, y, sample_weight=weights), X)


def test_an_automatic_fit_an_estimator_and_a_dataset():
    X, y = make_table(300, task="two classes")
    few = {"n_estimators": 3}
    for model, rows in [(Booster(), (X, y)), (FastGBClassifier(**few), (X, y)), (Booster(**few), (Dataset(X, y),))]:
        check_accounts(fastgb.profile(model, *rows))
        assert (model.predict(X) == y).mean() > 0.7


@pytest.mark.parametrize("unit", ["rows", "adds", "bins"])
def test_work_is_summed_over_batches_and_set_against_the_limit_of_its_unit(monkeypatch, unit):
    monkeypatch.setattr(events, "FLUSH_AT", 10)
    if unit != "rows":
        monkeypatch.setitem(limits.UNITS, "count_rows", unit)
    frame = fastgb.profile(Counting(), 7)
    check_accounts(frame)
    row = frame.loc["count_rows"]
    assert (row["calls"], row["work"], row["unit"]) == (28, 7 * 406, unit)
    assert row["rate"] == pytest.approx(row["work"] / (2 * row["seconds"]))
    assert row["share_of_limit"] == pytest.approx(row["rate"] / limits.measure_limits()[unit])
    assert frame.loc["count_nothing", ["work", "unit", "rate", "limit"]].isna().all()
    assert "profiler" in frame.index


@pytest.mark.parametrize(
    ("params", "passes"),
    [
        ({"loss": "quantile"}, {"count_residuals": 4}),
        ({"boosting": "ordered"}, {"note_leaves": 1, "update_in_order": 1}),
    ],
)
def test_kernels_that_touch_every_row_count_them(params, passes):
    work = fastgb.profile(Booster(n_estimators=3, **params), *make_table(500))["work"]
    assert (work[list(passes)] / (3 * 500)).to_dict() == passes


def test_compiling_has_its_own_row():
    class Compiling:
        def fit(self, X, y):
            kernel(count_nothing.function)(Amount(value=0))

    frame = fastgb.profile(Compiling(), None)
    assert set(frame.index) == {"compiling", "Python", "idle"}
    assert frame["share"].sum() == pytest.approx(1)


def test_idle_time_goes_to_the_kernel_that_was_waited_for(monkeypatch):
    monkeypatch.setitem(KERNEL_NAMES, 1, "uneven")
    monkeypatch.setitem(KERNEL_NAMES, 2, "serial")
    log = np.array(
        [  # kernel, start, end, work, thread, stage, task, threads
            [1, 10, 12, 5, 1, 1, 1, 0],
            [1, 10, 16, 7, 0, 1, 0, 0],
            [2, 16, 20, 0, 0, 2, 0, 0],
            [0, 10, 21, 0, 0, 2, 0, 2],
            [2, 51, 54, 0, 0, 3, 0, 0],
            [0, 50, 54, 0, 0, 3, 0, 1],
        ]
    )
    log[:, [events.START, events.END]] *= 10**9
    kernel_totals = KernelTotals()
    kernel_totals.add(log)
    totals = kernel_totals.to_frame().T.to_dict()
    assert totals["uneven"] == pytest.approx({"calls": 2, "work": 12, "busy": 8, "seconds": 4, "idle": 2})
    assert totals["serial"] == pytest.approx({"calls": 2, "work": 0, "busy": 7, "seconds": 5, "idle": 3})
    assert kernel_totals.program_seconds == 15


def read_spans(path):
    return [entry for entry in json.loads(path.read_text())["traceEvents"] if entry["ph"] == "X"]


def test_the_trace_holds_every_call_inside_the_fit(tmp_path):
    frame = fastgb.profile(Booster(n_estimators=3, n_jobs=2), *make_table(20_000), trace=tmp_path / "trace.json")
    fit, *spans = read_spans(tmp_path / "trace.json")
    assert fit["dur"] / 1e6 == pytest.approx(frame["seconds"].sum())
    assert Counter(span["name"] for span in spans if span["name"] != "program") == frame["calls"].dropna().to_dict()
    assert all(0 <= span["ts"] <= span["ts"] + span["dur"] <= fit["dur"] for span in spans)


def test_a_long_trace_is_cut_and_says_so_but_the_frame_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "FLUSH_AT", 10)
    monkeypatch.setattr(trace, "MAX_EVENTS", 20)
    frame = fastgb.profile(Counting(), 10, trace=tmp_path / "trace.json")
    fit, *spans = read_spans(tmp_path / "trace.json")
    assert (fit["name"], len(spans), frame["calls"].sum()) == ("fit (the first 20 of 60 events)", 20, 50)


def test_bad_input_is_refused_before_the_fit_and_leaves_the_log_off(tmp_path):
    (X, y), model = make_table(100), Booster(n_estimators=1)
    for wrong in (Booster, X):
        with pytest.raises(TypeError, match="must be a Booster or an estimator"):
            fastgb.profile(wrong, X, y)
    with pytest.raises(FileNotFoundError):
        fastgb.profile(model, X, y, trace=tmp_path / "absent" / "trace.json")
    assert not hasattr(model, "n_rounds_")
    with pytest.raises(ValueError, match="rows"):
        fastgb.profile(model, X, y[:50])
    assert events.EVENT_LOG.get() is None


def test_the_limits_loops_do_the_work_that_they_are_credited_with():
    codes = np.random.default_rng(0).integers(256, size=(16, 8), dtype=np.uint8)
    words, reals, expected = codes.view(np.int64).ravel(), np.arange(1, 65, dtype=np.float32), np.zeros((256, 8), int)
    probe = limits.Probe(words=words.copy(), histogram=np.zeros(2048, np.int64), reals=reals.copy(), n_passes=3)
    for loop in (limits.add_in_cache, limits.divide_in_cache, limits.stream_rows):
        loop(probe)
    np.add.at(expected, (codes, np.arange(8)), 0 + 1 + 2)
    assert (probe.histogram == expected.ravel()).all()
    assert (probe.reals == 3 / (3 / (3 / reals))).all()
    assert (probe.words == words + 1).all()
