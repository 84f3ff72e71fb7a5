"""A sparse matrix that would take 100 GB at a byte a cell."""

from bench import memory, tables
from bench.options import N_THREADS, Options
from bench.page import Section, figure, table, verdict
from bench.tables import ENTRIES_A_ROW
from fastgb import Booster

JOBS = ("1Mx100k",)
N_ROWS, N_COLUMNS = 1_000_000, 100_000
BYTES_AN_ENTRY = 100  # a byte a cell would be 5,000

Costs = dict[str, memory.Cost]  # by step


def _steps(options: Options) -> Costs:
    settings = {"loss": "log_loss", "max_depth": 6, "n_jobs": N_THREADS, "verbose": False}
    X, y = tables.sparse(options.rows(N_ROWS), options.rows(N_COLUMNS))
    Booster(n_estimators=2, **settings).fit(X[:20_000], y[:20_000]).predict_proba(X[:20_000])
    model = Booster(n_estimators=options.rounds(100), **settings)
    return {"fit": memory.cost(lambda: model.fit(X, y)), "predict": memory.cost(lambda: model.predict_proba(X))}


def measure(job: str, options: Options) -> Costs:
    runs = [memory.in_new_process(_steps, options) for _ in range(options.repeats)]
    return {step: memory.median_cost([run[step] for run in runs]) for step in runs[0]}


def report(results: dict[str, Costs], options: Options) -> Section:
    (costs,) = results.values()
    n_entries = options.rows(N_ROWS) * ENTRIES_A_ROW
    rows = [
        {
            "step": step,
            "seconds": figure(cost.seconds),
            "MB beyond the input": figure(cost.bytes / 1e6),
            "bytes an entry": figure(cost.bytes / n_entries),
        }
        for step, cost in costs.items()
    ]
    an_entry = max(cost.bytes for cost in costs.values()) / n_entries
    summary = (
        f"The fit takes {figure(costs['fit'].seconds)} s, and no step needs over {figure(an_entry)} bytes a stored "
        f"entry; target memory that follows the entries, taken as at most {BYTES_AN_ENTRY} bytes each: "
        f"{verdict(an_entry <= BYTES_AN_ENTRY)}."
    )
    method = (
        f"100 trees of depth 6 on a CSR matrix of {N_ROWS:,} x {N_COLUMNS:,} with {ENTRIES_A_ROW} entries a row. "
        f"Medians of {options.repeats} runs, each in a new process after a small warm-up. {memory.METHOD}"
    )
    return Section("A sparse matrix", summary, [method, table(rows)])
