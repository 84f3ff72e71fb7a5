"""Run part of the tests on each system, and compare its fits with this machine's, bit for bit."""

import argparse
import os
import sys
import tempfile
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from packaging.requirements import Requirement

from platforms import pythons

ROOT = Path(__file__).resolve().parent.parent
REQUIREMENTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
FINGERPRINTS = ["-m", "tests.fingerprints"]
VERSIONS = "import numba, platform; print(f'Python {platform.python_version()}, Numba {numba.__version__}')"

CORE_TESTS = [
    "tests/kernels",
    "tests/runtime/test_arithmetic.py",
    "tests/runtime/test_cache.py",
    "tests/runtime/test_failures.py",
    "tests/runtime/test_threads.py",
    "tests/formats/test_model_file.py",
    "tests/formats/test_saved_models.py",
    "tests/training/test_checkpoint.py",
]
# Compiling is ten times as slow under qemu, so ARM goes without the three tests that compile most in new processes.
ARM_TESTS = [*CORE_TESTS, "-k", "not (fill_a_cache_together or joblibs_workers or read_only_install)"]
# polars does not load under Wine 8.
WIDER_TESTS = [*CORE_TESTS, "tests/growers", "tests/inference/test_prediction.py", "tests/inference/test_shap.py"]
WIDER_TESTS += ["-k", "not polars"]


class System(NamedTuple):
    unpack: Callable[[Path, str, list[str]], list[str]]
    python: str
    requirements: list[str]
    tests: list[str]  # arguments of pytest


def _oldest(name: str) -> str:
    """A pin to the oldest version of a dependency that the project admits."""
    (requirement,) = (each for each in map(Requirement, REQUIREMENTS) if each.name == name)
    (version,) = (bound.version for bound in requirement.specifier if bound.operator == ">=")
    return f"{name}=={version}"


SYSTEMS = {
    "arm": System(pythons.arm, "3.15", REQUIREMENTS, ARM_TESTS),
    "windows": System(pythons.windows, "3.14", REQUIREMENTS, WIDER_TESTS),
    "oldest": System(pythons.x86, "3.14", [*REQUIREMENTS, _oldest("numba")], WIDER_TESTS),
    "newest": System(pythons.x86, "3.15", REQUIREMENTS, WIDER_TESTS),
}


def _launcher(name: str, folder: Path) -> Path:
    """A script that starts the system's Python, which is unpacked unless an earlier run left it there."""
    launcher = folder / name / "python"
    if not launcher.exists():
        system = SYSTEMS[name]
        launcher.parent.mkdir(parents=True)
        lines = system.unpack(launcher.parent, system.python, system.requirements)
        launcher.write_text("\n".join(["#!/bin/sh", *lines, ""]))
        launcher.chmod(0o755)
    return launcher


def _output(python: Path, arguments: list[str], kernels: Path) -> str:
    environment = os.environ | {"NUMBA_CACHE_DIR": str(kernels), "OPENBLAS_NUM_THREADS": "1"}
    return pythons.run(python, *arguments, cwd=ROOT, env=environment)


def _check(name: str, folder: Path, kernels: Path, expected: str) -> str:
    """A line for the summary, or a RuntimeError."""
    started = monotonic()
    python = _launcher(name, folder)
    versions = _output(python, ["-c", VERSIONS], kernels)
    found = _output(python, FINGERPRINTS, kernels)
    if found != expected:
        raise RuntimeError(f"The bits differ. Here:\n{expected}\nThere:\n{found}")
    report = _output(python, ["-m", "pytest", "-q", "-p", "no:cacheprovider", *SYSTEMS[name].tests], kernels)
    return f"{versions}; the same bits; {report.splitlines()[-1]}; {(monotonic() - started) / 60:.1f} minutes in all"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m platforms", description=__doc__)
    parser.add_argument("systems", nargs="*", choices=list(SYSTEMS), help="all, unless some are named")
    parser.add_argument("--folder", type=Path, help="keep the Pythons here for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        scratch = Path(temporary)
        folder = (arguments.folder or scratch).resolve()
        expected = _output(Path(sys.executable), FINGERPRINTS, scratch / "kernels")
        checks = {
            name: pool.submit(_check, name, folder, scratch / f"kernels-{name}", expected)
            for name in arguments.systems or SYSTEMS
        }
    for name, check in checks.items():
        print(f"{name}: FAILED. {check.exception()}" if check.exception() else f"{name}: {check.result()}")
    return int(any(check.exception() for check in checks.values()))


if __name__ == "__main__":
    sys.exit(main())
