import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastgb.runtime import cache
from tests.support import ROOT, run_python

# Binning needs only a few kernels, so it is quick to compile again and again.
BIN_A_TABLE = "import fastgb; print(fastgb.Dataset([[3.0], [1.0], [2.0]], [0, 1, 0]))"
BINNED, WAITING = "Dataset(3 rows, 1 columns)", "compiling kernels"

PROBE = """
from fastgb.other import OTHER
from fastgb.runtime.compiler import kernel
from fastgb.runtime.structs import Struct

class Answer(Struct):
    value: int = 0

@kernel
def add(answer: Answer) -> None:
    answer.value = OTHER + 1

def show():
    answer = Answer()
    add(answer)
    print(answer.value)
"""
UPGRADE = """
import pathlib
def upgrade(name, old, new):
    path = pathlib.Path("fastgb", name)
    path.write_text(path.read_text().replace(old, new))
"""


@pytest.fixture
def installed(tmp_path):
    """A folder with a copy of the package."""
    compiled = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "fastgb", tmp_path / "site" / "fastgb", ignore=compiled, copy_function=shutil.copyfile)
    return tmp_path / "site"


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda data: b"?" + data[1:]]
)
def test_a_damaged_entry_is_compiled_again_and_mended(monkeypatch, tmp_path, damage):
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path])
    assert cache.cached("kernel", "variant", lambda: b"first") == b"first"
    assert cache.cached("kernel", "variant", lambda: b"unused") == b"first"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached("kernel", "variant", lambda: b"second") == b"second"
    assert cache.cached("kernel", "variant", lambda: b"unused") == b"second"
    assert cache.cached("kernel", "other variant", lambda: b"third") == b"third"


def test_the_next_folder_serves_when_the_first_cannot_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "file" / "first", tmp_path / "second"])
    cache.cached("kernel", "variant", lambda: b"code")
    assert cache.cached("kernel", "variant", lambda: b"unused") == b"code"


def test_an_entry_that_cannot_be_stored_leaves_no_draft(monkeypatch, tmp_path):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(cache, "folders", lambda: [tmp_path])
    monkeypatch.setattr(cache.os, "replace", refuse)
    assert cache.cached("kernel", "variant", lambda: b"code") == b"code"
    assert not list(tmp_path.iterdir())


def test_processes_fill_a_cache_together_and_an_edit_to_a_helper_makes_it_stale(installed, tmp_path):
    def run(_=None):
        done = run_python(BIN_A_TABLE, cwd=tmp_path, path=installed, NUMBA_CACHE_DIR=tmp_path / "cache")
        return done.stdout.strip(), done.stderr.count(WAITING)

    with ThreadPoolExecutor() as pool:
        assert max(pool.map(run, range(2))) == (BINNED, 1)
    assert run() == (BINNED, 0)
    with open(installed / "fastgb" / "runtime" / "lowering.py", "a") as source:
        source.write("# edited\n")
    assert run() == (BINNED, 1)


def test_the_key_holds_every_source_file():
    assert all(cache.covers(path) for path in (ROOT / "fastgb").rglob("*.py"))
    assert not cache.covers(__file__)


@pytest.fixture
def probe(installed, tmp_path):
    """Runs code beside a package with one more kernel, which gives the sum of a constant of its own and another's."""
    (installed / "fastgb" / "other.py").write_text("OTHER = 10\n")
    (installed / "fastgb" / "probe.py").write_text(PROBE)

    def run(code):
        variables = {"NUMBA_CACHE_DIR": tmp_path / "cache"}
        return run_python(UPGRADE + code, cwd=installed, path=installed, **variables)

    return run


@pytest.mark.parametrize(
    ("change", "expected"), [("'other.py', 'OTHER = 10', 'OTHER = 200'", 201), ("'probe.py', '+ 1', '+ 22'", 32)]
)
def test_an_upgrade_between_import_and_first_use_does_not_poison_the_cache(probe, change, expected):
    assert probe(f"import fastgb.probe; upgrade({change}); fastgb.probe.show()").stdout.strip() == "11"
    assert probe("import fastgb.probe; fastgb.probe.show()").stdout.strip() == str(expected)


def test_a_module_that_loads_after_an_upgrade_does_not_get_the_old_kernel(probe):
    assert probe("import fastgb.probe; fastgb.probe.show()").stdout.strip() == "11"
    upgrading = "import fastgb; upgrade('probe.py', '+ 1', '+ 22'); import fastgb.probe; fastgb.probe.show()"
    assert probe(upgrading).stdout.strip() == "32"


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
