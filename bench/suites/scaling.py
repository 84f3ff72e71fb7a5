"""Time and memory as the rows grow tenfold."""

from functools import partial

from bench import memory, tables
from bench.entrants import ENTRANTS, SHAPES, Task
from bench.options import Options
from bench.page import Section, figure, table, verdict

JOBS = SHAPES
SIZES = (1_000_000, 10_000_000)
N_COLUMNS = 28
BYTES_A_ROW = 1.1 * N_COLUMNS + 48
TIME_TARGET = 12


def _fit(shape: str, n_rows: int, n_rounds: int) -> memory.Cost:
    fit = ENTRANTS[f"fastgb {shape}"].fit
    X, y = tables.synthetic(n_rows, N_COLUMNS)
    fit(Task(X[:50_000], y[:50_000], 2))
    return memory.cost(partial(fit, Task(X, y, n_rounds)))


def measure(job: str, options: Options) -> list[memory.Cost]:
    runs = [
        [memory.in_new_process(_fit, job, options.rows(size), options.rounds(100)) for size in SIZES]
        for _ in range(options.repeats)
    ]
    return [memory.median_cost(costs) for costs in zip(*runs, strict=True)]


def report(results: dict[str, list[memory.Cost]], options: Options) -> Section:
    sizes = [options.rows(size) for size in SIZES]
    rows = [
        {
            "fit": f"{shape}, {size:,} x {N_COLUMNS}",
            "seconds": figure(cost.seconds),
            "MB beyond the input": figure(cost.bytes / 1e6),
            "bytes a row": figure(cost.bytes / size),
        }
        for shape, costs in results.items()
        for size, cost in zip(sizes, costs, strict=True)
    ]
    a_row = max(large.bytes for _, large in results.values()) / sizes[1]
    growth = max(large.seconds / small.seconds for small, large in results.values())
    summary = (
        f"The larger fit needs at most {a_row:.1f} bytes a row beyond its input; target {BYTES_A_ROW:.1f} (1.1 a cell "
        f"plus 48): {verdict(a_row <= BYTES_A_ROW)}. It takes at most {growth:.1f}x the time of the smaller; target "
        f"{TIME_TARGET}x: {verdict(growth <= TIME_TARGET)}."
    )
    method = (
        f"100 trees of depth 6 on float32 columns. Medians of {options.repeats} interleaved runs, each in a new "
        f"process after a small warm-up fit. {memory.METHOD}"
    )
    return Section("Ten million rows", summary, [method, table(rows)])
