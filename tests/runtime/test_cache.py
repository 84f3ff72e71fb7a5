import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastgb.runtime import native
from tests.support import ROOT, run_python

# Binning needs only a few kernels, so it is quick to compile again and again.
BIN_A_TABLE = "import fastgb; print(fastgb.Dataset([[3.0], [1.0], [2.0]], [0, 1, 0]))"
BINNED, WAITING = "Dataset(3 rows, 1 columns)", "compiling kernels"


@pytest.fixture
def installed(tmp_path):
    """A folder with a copy of the package."""
    shutil.copytree(ROOT / "fastgb", tmp_path / "site" / "fastgb", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "site"


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda data: b"?" + data[1:]]
)
def test_a_damaged_entry_is_compiled_again_and_mended(monkeypatch, tmp_path, damage):
    monkeypatch.setattr(native, "cache_folders", lambda: [tmp_path])
    assert native.cached("kernel", "variant", lambda: b"first") == b"first"
    assert native.cached("kernel", "variant", lambda: b"unused") == b"first"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert native.cached("kernel", "variant", lambda: b"second") == b"second"
    assert native.cached("kernel", "variant", lambda: b"unused") == b"second"
    assert native.cached("kernel", "other variant", lambda: b"third") == b"third"


def test_the_next_folder_serves_when_the_first_cannot_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(native, "cache_folders", lambda: [tmp_path / "file" / "first", tmp_path / "second"])
    native.cached("kernel", "variant", lambda: b"code")
    assert native.cached("kernel", "variant", lambda: b"unused") == b"code"


def test_an_entry_that_cannot_be_stored_leaves_no_draft(monkeypatch, tmp_path):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(native, "cache_folders", lambda: [tmp_path])
    monkeypatch.setattr(native.os, "replace", refuse)
    assert native.cached("kernel", "variant", lambda: b"code") == b"code"
    assert not list(tmp_path.iterdir())


def test_processes_fill_a_cache_together_and_an_edit_to_a_helper_makes_it_stale(installed, tmp_path):
    def run(_=None):
        done = run_python(BIN_A_TABLE, cwd=tmp_path, path=installed, NUMBA_CACHE_DIR=tmp_path / "cache")
        return done.stdout.strip(), done.stderr.count(WAITING)

    with ThreadPoolExecutor() as pool:
        assert max(pool.map(run, range(2))) == (BINNED, 1)
    assert run() == (BINNED, 0)
    with open(installed / "fastgb" / "features" / "coding.py", "a") as source:
        source.write("# edited\n")
    assert run() == (BINNED, 1)


def test_read_only_install_and_home_folders(installed, tmp_path):
    """Files stand where the cache folders would go, since permissions do not stop an administrator."""
    for blocked in (installed / "fastgb" / "__pycache__", tmp_path / "home"):
        blocked.touch()
    before = set(tmp_path.rglob("*"))
    variables = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    done = run_python(BIN_A_TABLE, cwd=tmp_path, path=installed, PYTHONDONTWRITEBYTECODE=1, **variables)
    assert done.stdout.strip() == BINNED
    assert set(tmp_path.rglob("*")) == before


def test_a_fit_writes_nothing_in_the_working_folder(tmp_path):
    run_python("import fastgb; fastgb.Booster().fit([[1], [2], [3]], [0.5, 1, 2]).predict([[1]])", cwd=tmp_path)
    assert not list(tmp_path.iterdir())
