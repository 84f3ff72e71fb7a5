"""A fit's journal in a file. That is a model file of the model so far, with the records beside it."""

import errno
import math
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from fastgb.errors import CheckpointWarning, ModelFileError
from fastgb.formats import container, model_file
from fastgb.growers.grower import Grown
from fastgb.model.model import Fit
from fastgb.tables import Schema
from fastgb.training.resuming.journal import Journal, Record

RETRY_SECONDS = 5.0  # a reader has let go of the file by then, and a full disk is not tried at every round


@dataclass(frozen=True)
class Checkpoint:
    """A callback that saves a fit every so often. If the file is there when the same fit starts, it goes on from it."""

    path: str | os.PathLike[str]
    every_seconds: float = 60.0

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise TypeError(f"A Checkpoint needs the path of a file, but was given {self.path!r}.")
        if not isinstance(self.every_seconds, Real) or not self.every_seconds >= 0:
            raise ValueError(f"every_seconds must be a number from 0 up, but is {self.every_seconds!r}.")


def _read(path: str | os.PathLike[str], identity: dict[str, str]) -> list[Record]:
    """There are none without a file. A file of another fit is an error."""
    name = repr(os.fspath(path))
    try:
        header, arrays = container.read(path)
        if "runs" not in header:
            raise ModelFileError(f"{name} is a saved model, not a checkpoint. Give the checkpoint another path.")
        others = [what for what, own in identity.items() if header[what] != own]
        records = []
        for number, (signature, stop_reason) in enumerate(header["runs"]):
            parts = [each.tobytes() for each in np.split(arrays[f"trees_{number}"], arrays[f"ends_{number}"])[:-1]]
            records.append(Record(signature, list(map(Grown, parts[::2], parts[1::2], strict=True)), stop_reason))
    except FileNotFoundError:
        return []
    except ModelFileError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(f"The checkpoint {name} is damaged: {error}. Remove it to start afresh.") from error
    if others:
        raise ValueError(
            f"The checkpoint {name} is of a fit with other {' and '.join(others)}. Remove it, or give another path."
        )
    return records


def check_folder(path: str | os.PathLike[str]) -> None:
    """A mistyped path is refused at the start, since failed writes will not stop the fit."""
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, "The checkpoint's folder does not exist", folder)


class SavedJournal(Journal):
    """It starts from the checkpoint's records, and writes them back every so often."""

    def __init__(
        self, checkpoint: Checkpoint, identity: dict[str, str], schema: Schema, complete: Callable[[Fit], Fit]
    ) -> None:
        """`identity` comes from `identify`. `complete` makes a run's fit into what a user would get."""
        super().__init__(_read(checkpoint.path, identity))
        self._checkpoint = checkpoint
        self._identity = identity
        self._schema = schema
        self._complete = complete
        self._due = -math.inf
        self._longest: Fit | None = None  # of the runs that have ended
        self._is_failing = False

    def _longest_with(self, fit: Fit) -> Fit:
        """The model so far is that of the longest run, among those on the user's columns."""
        fits = [fit] if self._longest is None else [fit, self._longest]
        return max(fits, key=lambda each: (each.model.schema is self._schema, each.model.forest.n_rounds))

    def add_round(self, trees: list[Grown], fit_so_far: Callable[[], Fit]) -> None:
        super().add_round(trees, fit_so_far)
        if time.monotonic() < self._due:
            return
        longest = self._longest_with(fit_so_far())
        error = self._try_writing(self._complete(Fit(longest.model, longest.params, longest.history, "checkpoint")))
        if error and not self._is_failing:
            message = f"The checkpoint could not be written: {error}. The fit goes on, and will try again."
            warnings.warn(message, CheckpointWarning, stacklevel=1)
        self._is_failing = error is not None
        wait = self._checkpoint.every_seconds
        self._due = time.monotonic() + (min(wait, RETRY_SECONDS) if error else wait)

    def close(self, n_trees: int, fit: Fit) -> None:
        super().close(n_trees, fit)
        self._longest = self._longest_with(fit)

    def finish(self, fit: Fit) -> None:
        if error := self._try_writing(fit):
            message = f"The fit has ended, but its checkpoint is out of date: {error}. Save the model itself."
            warnings.warn(message, CheckpointWarning, stacklevel=2)

    def _try_writing(self, fit: Fit) -> str | None:
        """Why it failed, if it did: a full disk, say, or on Windows a reader that has the file open."""
        try:
            header, arrays = model_file.to_parts(fit)
            for number, (_, trees, _) in enumerate(self.records):
                parts = [part for tree in trees for part in tree]
                arrays[f"trees_{number}"] = np.frombuffer(b"".join(parts), np.uint8)
                arrays[f"ends_{number}"] = np.cumsum(list(map(len, parts)), dtype=np.int64)
            runs = [[each.signature, each.stop_reason] for each in self.records]
            container.write(self._checkpoint.path, header | self._identity | {"runs": runs}, arrays)
        except (OSError, MemoryError) as error:
            return f"{type(error).__name__}: {error}"
        return None
