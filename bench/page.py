"""Turn figures into Markdown, and keep each suite's text between its markers on the page."""

import datetime
import os
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

import fastgb
from bench.options import N_THREADS, Options

DEFAULT = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.md"
PEERS = ("lightgbm", "xgboost", "xgboost-cpu", "catboost", "hessboost", "chimeraboost", "bonsai-gbt")
NO_PEER = "No peer is installed, so there is nothing to compare with."


@dataclass
class Section:
    title: str
    summary: str
    parts: list[str]  # paragraphs and tables
    passed: bool = True
    charts: dict[str, Callable[[Path], None]] = field(default_factory=dict)  # what draws each file beside the page


def table(rows: list[dict[str, str]]) -> str:
    """The first column holds names, and the others figures."""
    if not rows:
        return ""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] + ["---:"] * (len(columns) - 1)]
    lines += [[row.get(column, "") for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent."""
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2] or 0)
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}"


def speed_claim(leads: dict[str, float], mean_target: float, each_target: float) -> str:
    """The mean and the least of the speed-ups, which are given by job, against their targets."""
    mean = geometric_mean(leads.values())
    worst = min(leads, key=leads.__getitem__)
    return (
        f"{mean:.2f}x as a geometric mean of {len(leads)} (target {mean_target:g}x: {verdict(mean >= mean_target)}) "
        f"and {leads[worst]:.2f}x at least, on `{worst}` (target {each_target:g}x: "
        f"{verdict(leads[worst] >= each_target)})"
    )


def change(ratio: float) -> str:
    return f"{ratio - 1:+.1%}"


def verdict(met: bool) -> str:
    return "**met**" if met else "**missed**"


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def _versions() -> str:
    versions = [f"Python {platform.python_version()}", f"fastgb {fastgb.__version__}"]
    for name in ("numba", "numpy", *PEERS):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    return ", ".join(versions)


def render(name: str, section: Section, left_out: str, options: Options) -> str:
    command = f"python -m bench {name}" + (" --data FOLDER" if options.data else "")
    trial = f"**A trial at {options.scale:g} of the stated rows and rounds.**" if options.scale < 1 else ""
    origin = (
        f"Measured by `{command}` on {datetime.date.today()}, with {N_THREADS} threads on {_processor()} "
        f"({os.cpu_count()} logical cores). {_versions()}."
    )
    return "\n\n".join(filter(None, [f"## {section.title}", trial, section.summary, *section.parts, left_out, origin]))


def rewrite(path: Path, name: str, section: Section, text: str) -> None:
    """Replace what is between the suite's markers. A page without them gets them at its end."""
    begin, end = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
    old = path.read_text(encoding="utf-8") if path.exists() else "# Benchmarks\n"
    if begin not in old and end not in old:
        old = f"{old.rstrip()}\n\n{begin}\n{end}\n"
    before, _, rest = old.partition(begin)
    _, closed, after = rest.partition(end)
    if not closed:
        raise ValueError(f"{path} must have {begin} and then {end}, or neither.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{before}{begin}\n{text}\n{end}{after}", encoding="utf-8")
    for file_name, draw in section.charts.items():
        draw(path.with_name(file_name))
