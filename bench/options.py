"""What the command line says about a run."""

from dataclasses import dataclass
from pathlib import Path

N_THREADS = 2


@dataclass(frozen=True)
class Options:
    data: Path | None = None
    repeats: int = 3
    scale: float = 1.0

    def rows(self, full: int) -> int:
        return max(round(full * self.scale), min(full, 500))

    def rounds(self, full: int) -> int:
        return max(round(full * self.scale), 2)
