"""A progress bar that appears once a fit has taken a while."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self

DELAY_SECONDS = 2.0
REFRESH_SECONDS = 0.5


def is_shown(verbose: bool | None) -> bool:
    """As the user says, or else in a terminal or a notebook."""
    has_audience = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return has_audience if verbose is None else verbose


def make_bar(*arguments: Any, **options: Any) -> Any:
    """A tqdm bar without its monitoring thread, which would outlive the bar."""
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0})(*arguments, **options)


class Progress:
    """A context manager for one run. `losses` is called only when the bar is drawn."""

    def __init__(self, total: int | None, verbose: bool | None, losses: Callable[[], dict[str, float]]) -> None:
        self.total = total
        self.losses = losses
        delay = 0 if verbose else DELAY_SECONDS
        self._due = time.monotonic() + delay if is_shown(verbose) else float("inf")
        self._bar: Any = None
        self._n_rounds = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if self._bar is not None:
            if error is None:
                self._show()
            self._bar.close()

    def update(self, n_rounds: int) -> None:
        self._n_rounds = n_rounds
        if time.monotonic() >= self._due:
            self._show()
            self._due = time.monotonic() + REFRESH_SECONDS

    def _show(self) -> None:
        if self._bar is None:
            self._bar = make_bar(total=self.total, initial=self._n_rounds, desc="fastgb", unit=" rounds")
        self._bar.n = self._n_rounds
        self._bar.set_postfix({name: f"{value:.5g}" for name, value in self.losses().items()})
