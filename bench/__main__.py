"""Measure fastgb beside its peers, and rewrite each suite's section of the benchmark page."""

import argparse
import gc
import sys
import traceback
from importlib import import_module
from pathlib import Path

from bench import page, suites, tables
from bench.options import Options


def jobs_of(name: str) -> list[str]:
    return list(import_module(f"bench.suites.{name}").JOBS)


def read_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name}: {' '.join(jobs_of(name))}" for name in suites.NAMES)
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog=f"suites and their jobs:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help="default: all")
    add("--data", type=Path, metavar="FOLDER", help="real tables, as Parquet files with a `target` column")
    add("--only", nargs="+", metavar="JOB", help="run these jobs, and print without rewriting")
    add("--repeats", type=int, default=3, metavar="N", help="timed runs behind a median (default: 3)")
    add("--scale", type=float, default=1.0, help="shrink rows and rounds for a trial, and print without rewriting")
    add("--page", type=Path, metavar="FILE", help="write to this page, even with --only or --scale")
    given = parser.parse_args()

    given.suites = given.suites or suites.NAMES
    if unknown := set(given.suites) - set(suites.NAMES):
        parser.error(f"there is no suite {min(unknown)!r}; the suites are {', '.join(suites.NAMES)}")
    if unknown := set(given.only or ()) - {job for name in given.suites for job in jobs_of(name)}:
        parser.error(f"these suites have no job {min(unknown)!r}; --help lists the jobs")
    if given.data and not given.data.is_dir():
        parser.error(f"--data must be a folder, but is {given.data}")
    if given.repeats < 1 or not 0 < given.scale <= 1:
        parser.error("--repeats must be at least 1, and --scale above 0 and at most 1")
    if not given.page and not given.only and given.scale == 1:
        given.page = page.DEFAULT
    return given


def run(name: str, only: list[str] | None, options: Options, path: Path | None) -> bool:
    """Run one suite. Return whether its checks passed; a missed target is reported, and is no failure."""
    suite = import_module(f"bench.suites.{name}")
    jobs = [job for job in suite.JOBS if not only or job in only]
    absent = [job for job in jobs if tables.is_absent(job, options)]
    left_out = f"Left out, for want of their tables in `--data FOLDER`: {', '.join(absent)}." if absent else ""
    results = {}
    for job in jobs:
        if job not in absent:
            print(f"{name}: {job}", file=sys.stderr, flush=True)
            gc.collect()
            gc.freeze()  # or the collection before each timed call would walk all that the libraries imported
            results[job] = suite.measure(job, options)
    if not results:
        if absent:
            print(f"{name}: {left_out}")
        return True

    section = suite.report(results, options)
    text = page.render(name, section, left_out, options)
    print(text, end="\n\n", flush=True)
    if path:
        page.rewrite(path, name, section, text)
    return section.passed


def main() -> int:
    given = read_arguments()
    options = Options(given.data, given.repeats, given.scale)
    failed = []
    for name in given.suites:
        try:
            passed = run(name, given.only, options, given.page)
        except Exception:  # the suites after a broken one are still worth their time
            traceback.print_exc()
            passed = False
        if not passed:
            failed.append(name)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
