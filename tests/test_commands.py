import json
import re

import pandas as pd
import pytest

from fastgb.__main__ import main
from tests.support import make_table, run_python


def test_the_demo_reports_a_good_model(capsys):
    main(["demo"])
    report = capsys.readouterr().out
    assert float(re.search(r"ROC AUC +(\S+)", report)[1]) > 0.97
    assert "malignant" in report


def test_the_time_that_the_demo_shows_holds_no_compiling():
    run_python("""
        import time, types
        from fastgb import demo
        from fastgb.runtime.compiler import KERNEL_NAMES

        loaded = []
        demo.time = types.SimpleNamespace(perf_counter=lambda: loaded.append(len(KERNEL_NAMES)) or time.perf_counter())
        demo.run()
        assert loaded[0] == loaded[1], loaded
    """)


@pytest.mark.parametrize("arguments", [[], ["train"]])
def test_a_wrong_command_shows_the_right_ones(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "{demo,warmup,parameters,profile}" in capsys.readouterr().err


@pytest.mark.parametrize("classes", ["0", "3"])
def test_profile_fits_a_synthetic_table_with_the_given_settings(capsys, tmp_path, classes):
    table = ["--rows", "2000", "--columns", "5", "--classes", classes]
    main(["profile", "n_estimators=4", "grow_policy=leafwise", *table, "--trace", str(tmp_path / "trace.json")])
    report = capsys.readouterr().out
    assert report.startswith("2,000 x 5, 4 rounds")
    assert "leafwise" in report
    assert ("softmax" in report) == (classes == "3")
    assert "compiling" not in report
    assert sum(map(float, re.findall(r"(\d+\.\d)%", report))) == pytest.approx(100, abs=1.5)  # each is rounded
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_profile_reads_a_parquet_file(capsys, tmp_path):
    X, y = make_table(300, 4)
    pd.DataFrame(X, columns=list("abcd")).assign(price=y).to_parquet(path := str(tmp_path / "table.parquet"))
    main(["profile", "n_estimators=3", "--parquet", path, "--target", "price"])
    assert capsys.readouterr().out.startswith("300 x 4, 3 rounds")
    with pytest.raises(SystemExit, match="no column 'target'"):
        main(["profile", "--parquet", path])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["max_depth"], "NAME=VALUE"), (["num_leaves=3"], "max_leaves"), (["--rows", "0"], "at least 1")],
)
def test_profile_explains_a_wrong_argument(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["profile", *arguments])


def test_after_the_warmup_ordinary_jobs_need_no_other_kernel():
    run_python("""
        import gc, itertools, runpy, sys
        import numpy as np, pandas as pd
        from fastgb import Booster
        from fastgb.kernels.histograms import collect
        from fastgb.runtime import cache
        from fastgb.runtime.compiler import Kernel
        from tests.support import POLICIES, TASKS, make_table, make_weights

        sys.argv[1:] = ["warmup"]
        runpy.run_module("fastgb", run_name="__main__")
        unused = [each.name for each in gc.get_objects() if type(each) is Kernel and "address" not in vars(each)]
        assert not unused, f"the warm-up lacks {unused}"

        def refuse(name, variant, _):
            raise AssertionError(f"the warm-up lacks {name}: {variant}")

        cache.cached = refuse
        assert collect(1).address != collect(2).address  # for Dask
        settings = [
            {"verbose": True},
            {"monotone_constraints": {1: -1}},
            {"reg_alpha": 1, "subsample": 0.5, "colsample": 0.5},
            {"min_samples_leaf": 20, "subsample": 0.5, "sampling": "gradient"},
            {"min_samples_leaf": 20, "reg_alpha": 1, "early_stopping_rounds": 1, "max_depth": 12},
        ]
        for policy, task, each in itertools.product(POLICIES, TASKS, settings):
            X, y = make_table(5000, task=task, missing=0.1)
            X, weights = (pd.DataFrame(X), None) if "reg_alpha" in each else (X.astype(np.float32), make_weights(5000))
            model = Booster(loss=TASKS[task], grow_policy=policy, n_estimators=2, n_jobs=2, **each)
            model.fit(X, y, sample_weight=weights).predict(X[:1])
            model.predict_raw(X) if task == "amounts" else model.predict_proba(X)
        Booster().fit(*make_table(300)).predict(make_table(300)[0])
    """)
