"""A file of JSON and arrays, with a checksum. Model files and checkpoints are both of this kind.

    magic (8 bytes) | version (uint32) | header length (uint32) | JSON header | arrays, end to end | SHA-256 of the rest

Everything is little-endian and nothing is compressed, so a file can never ask for more memory than its own size.
"""

import hashlib
import json
import os
import struct
from typing import Any

import numpy as np

from fastgb.errors import ModelFileError
from fastgb.formats.files import write_whole
from fastgb.model.forest import Array

MAGIC = b"\x89fastgb\n"
VERSION = 2
_PREFIX = struct.Struct("<8sII")
# The types that an array may have, by name: booleans, integers and floats.
_DTYPES = {np.dtype(code).name: np.dtype(code).newbyteorder("<") for code in "?bBhHiIqQefd"}
_DIGEST_SIZE = hashlib.sha256().digest_size


def write(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """`header` is anything that JSON holds, and gains the key "arrays". The arrays are flat."""
    listing = [[name, array.dtype.name, len(array)] for name, array in arrays.items()]
    text = json.dumps({**header, "arrays": listing}, allow_nan=False).encode()
    parts = [_PREFIX.pack(MAGIC, VERSION, len(text)), text]
    parts += [array.astype(_DTYPES[array.dtype.name], copy=False).tobytes() for array in arrays.values()]
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    write_whole(path, [*parts, digest.digest()])


def _read_body(path: str | os.PathLike[str]) -> tuple[memoryview, int]:
    """The bytes between the prefix and the checksum, once that is found right, and the length of the header in them."""
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
            raise ModelFileError(f"{os.fspath(path)!r} is not a fastgb model file.")
        _, version, header_size = _PREFIX.unpack(prefix)
        if version > VERSION:
            fault = f"has the newer format {version}, and this fastgb reads up to {VERSION}"
            raise ModelFileError(f"{os.fspath(path)!r} {fault}. Upgrade it.")
        content = memoryview(file.read())
    body = content[:-_DIGEST_SIZE]
    digest = hashlib.sha256(prefix)
    digest.update(body)
    if digest.digest() != content[-_DIGEST_SIZE:] or version < 1:
        raise ValueError("its checksum is wrong, so it was cut short or changed")
    return body, header_size


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays.

    A foreign or newer file raises a ModelFileError. Damage raises a ValueError, TypeError or KeyError, for the caller
    to put in its own words.
    """
    body, header_size = _read_body(path)
    header = json.loads(bytes(body[:header_size]))
    arrays = {}
    position = header_size
    for name, dtype, length in header["arrays"]:
        if type(length) is not int or not 0 <= length <= len(body):
            raise ValueError(f"{name!r} has an impossible length")
        arrays[name] = np.frombuffer(body, _DTYPES[dtype], length, position).astype(dtype)
        position += arrays[name].nbytes
    if position != len(body):
        raise ValueError("its arrays do not fill it")
    return header, arrays
