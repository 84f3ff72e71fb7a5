"""The first run compiles for each of these processors. Later ones find that in the cache."""

from fastgb import Booster
from tests.support import POLICIES, TASKS, fingerprint, make_table, make_weights, only_x86, run_python

pytestmark = only_x86


def fingerprints():
    settings = [{}, {"subsample": 0.5, "sampling": "gradient"}, {"min_samples_leaf": 3, "reg_alpha": 0.5}]
    prints = []
    for task, policy, each in zip(TASKS, POLICIES, settings, strict=True):
        X, y = make_table(20_001, 9, task, missing=0.05)
        model = Booster(loss=TASKS[task], grow_policy=policy, n_estimators=5, early_stopping_rounds=5, n_jobs=2, **each)
        prints.append(fingerprint(model.fit(X, y, sample_weight=make_weights(len(y))), X))
    return prints


def test_the_same_bits_without_avx():
    code = "from tests.runtime.test_processors import fingerprints; print(*fingerprints())"
    assert run_python(code, NUMBA_CPU_NAME="x86-64-v2", NUMBA_CPU_FEATURES="").stdout.split() == fingerprints()


def test_every_kernel_compiles_for_avx512():
    """The code is not run, since this processor may lack the instructions."""
    run_python("""
        import os
        from numba.core import config
        from fastgb import warmup
        from fastgb.runtime import native

        cached, requests = native.cached, []
        native.cached = lambda *request: requests.append(request) or cached(*request)
        warmup.run()
        # Of the scans' many slow variants, the last has every option.
        requests = {each[: 1 if each[0].startswith(("scan", "choose")) else 2]: each for each in requests}.values()
        own = [cached(*request) for request in requests]

        os.environ.update(NUMBA_CPU_NAME="x86-64-v4", NUMBA_CPU_FEATURES="")
        config.reload_config()
        native.cache_folders.cache_clear()
        other = [cached(*request) for request in requests]
        assert len(other) > 30 and all(other) and other != own
    """)
