"""The bytes that the parts of an ONNX graph take in its file.

Protobuf cannot write a message of 2 GB, nor even measure one, so the parts are counted before it is given them.
Each count is exact for the values, and a little generous for what surrounds them.
"""

from typing import Any

import numpy as np

MOST_BYTES = 2**31 - 1
PART_BYTES = 64  # more than the tags, lengths, type, shape and short name of any node, attribute, tensor or input


def refuse_too_large(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise ValueError(
            "The ONNX graph of this model would be over 2 GB, the most that the format allows, so nothing was written. "
            "Keep the model with save and serve it with Booster.load, or fit a smaller one: lower n_estimators, "
            "n_models, max_depth or max_leaves, or max_combination_size if columns have millions of levels."
        )


def bytes_of_integers(values: np.ndarray) -> int:
    """In a list, each int64 has a tag and then a byte for every seven bits. A negative one has all 64."""
    unsigned = values.view(np.uint64)
    further_bytes = sum(np.count_nonzero(unsigned >= 2**bits) for bits in range(7, 64, 7))
    return 2 * len(values) + int(further_bytes)


def bytes_of_texts(texts: list[Any]) -> int:
    """Each has a tag, its length and its UTF-8."""
    lengths = np.array([len(text.encode() if isinstance(text, str) else text) for text in texts], np.int64)
    return bytes_of_integers(lengths) + int(lengths.sum())
