"""Seeded tables, and checks that several test files share."""

import hashlib
import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tests.reference import trees
from tests.reference.binning import ranks
from tests.reference.prediction import route

ROOT = Path(__file__).resolve().parent.parent
POLICIES = ("depthwise", "symmetric", "leafwise")
TASKS = {"amounts": "squared_error", "two classes": "log_loss", "four classes": "log_loss"}
# Around the vectors of 4, 8 and 16 rows, the tiles of 256 and 1,024, and the blocks of 8,192.
LENGTHS = (2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 255, 256, 257, 1023, 1024, 1025, 8191, 8192, 8193, 16385)

only_x86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs an x86 processor")


def make_table(n_rows, n_columns=5, task="amounts", *, n_values=None, missing=0.0, seed=0):
    """A noisy signal in the first columns. With `n_values`, X holds whole numbers below it, so bins lose nothing."""
    generator = np.random.default_rng(seed)
    X = generator.random((n_rows, n_columns))
    a, b, c = (X[:, column % n_columns] for column in range(3))
    y = 3 * a + np.sin(6 * b) + 2 * a * c + generator.normal(0, 0.5, n_rows)
    if task != "amounts":
        y = y.argsort().argsort() * (2 if task == "two classes" else 4) // n_rows
    X = np.floor(X * n_values) if n_values else X
    X[generator.random(X.shape) < missing] = np.nan
    return X, y


def make_weights(n_rows):
    """Unequal weights also keep the gains of a first classification tree from tying."""
    return np.random.default_rng(99).uniform(0.5, 2, n_rows)


def stages_of(order):
    """Each row's stage, if the order holds all rows."""
    return np.searchsorted(order.ends, np.argsort(order.rows), "right")


def leaves_of(model):
    frame = model.trees_to_frame()
    return frame[frame.is_leaf]


def nodes_by_path(model):
    """The trees without their node numbers, which only tell in which order the splits were made."""
    frame, paths = model.trees_to_frame(), {}
    for node in frame.itertuples():
        path = paths.setdefault((node.tree, node.node), "")
        if not node.is_leaf:
            paths[node.tree, node.left], paths[node.tree, node.right] = path + "L", path + "R"
    frame["node"] = [paths[key] for key in zip(frame.tree, frame.node, strict=True)]
    return frame.drop(columns=["left", "right"]).set_index(["tree", "node"]).sort_index()


def assert_same_model(first, second, X, *, with_history=True):
    assert_frame_equal(first.trees_to_frame(), second.trees_to_frame(), check_exact=True)
    if with_history:
        assert_frame_equal(first.history_, second.history_, check_exact=True)
    assert first.predict_raw(X).tobytes() == second.predict_raw(X).tobytes(), "the same trees, but other starts"


def fingerprint(model, X):
    """A digest of every bit of the trees, the history and the predictions."""
    predictions = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    parts = model.trees_to_frame().to_csv().encode(), model.history_.to_csv().encode(), predictions.tobytes()
    return hashlib.sha256(b"".join(parts)).hexdigest()


def audit(model, X, y, weights=None, *, is_greedy=True):
    """Check every node against the twin, whichever way its ties fell. `is_greedy`: each took its own best split."""
    codes, frame = ranks(X), model.trees_to_frame()
    for (round_, output), tree in frame.groupby(["round", "output"]):
        scores = model.predict_raw(X, n_rounds=round_)
        problem = trees.problems(codes, y, weights, scores, model.params_)[output]
        nodes = list(route(tree, X))
        for node, rows in nodes:
            assert node.count == len(rows)
            assert_allclose(node.cover, len(rows) if weights is None else weights[rows].sum(), rtol=1e-6)
            # Gradients are stored as float32, and gains come from sums that were rounded further.
            assert_allclose(node.value, problem.value(rows), rtol=1e-5, atol=1e-6)
            if not node.is_leaf:
                sums = (problem.amounts[:, nodes[child][1]].sum(axis=1) for child in (node.left, node.right))
                gain = problem.gain(*sums)
                assert gain > 0
                assert_allclose(node.gain, gain, rtol=1e-3, atol=1e-3)
                if is_greedy:
                    assert_allclose(gain, problem.gains(rows).max(), rtol=1e-4, atol=1e-3)


def run_python(code, *, cwd=ROOT, path=ROOT, **variables):
    """Run code in a new process, which must succeed. A variable given as None is unset."""
    environment = os.environ | {"PYTHONPATH": path} | variables
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd,
        env={name: str(value) for name, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stderr}"
    return done
