"""Write a file whole or not at all: a draft beside it is flushed to disk, and then takes its name."""

import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path


def write_whole(path: str | os.PathLike[str], parts: Iterable[bytes]) -> None:
    """Replace the file `path` at once, or leave it as it was. A pipe or a device is written to, and stays."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                stream.writelines(parts)
        else:
            _replace(Path(os.path.realpath(path)), parts)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def _replace(target: Path, parts: Iterable[bytes]) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.fastgb")
    exists = target.exists()
    mode = 0o600 if exists else 0o666  # nobody else may open the draft before it has the old file's permissions
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            if exists:
                _copy_permissions(target, draft)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()
    _sync_folder(target.parent)


def _copy_permissions(old: Path, new: Path) -> None:
    """The owner, group, mode and access list, as far as this user may give them."""
    if sys.platform == "win32":  # a new file takes its folder's
        return
    wanted = old.stat()
    with suppress(OSError):  # some file systems have no permissions
        os.chown(new, -1, wanted.st_gid)
    with suppress(OSError):
        shutil.copystat(old, new)
        if new.stat().st_gid != wanted.st_gid:  # the old group's rights must not pass to another group
            others_rights_for_group = (wanted.st_mode & stat.S_IRWXO) << 3
            new.chmod((wanted.st_mode & ~stat.S_IRWXG) | others_rights_for_group)
    with suppress(OSError):  # only an administrator may give a file away
        os.chown(new, wanted.st_uid, -1)


def _sync_folder(folder: Path) -> None:
    """Until its folder is on disk, a power cut can bring the old file back."""
    with suppress(OSError):  # Windows and some file systems cannot, and the file is in place already
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
