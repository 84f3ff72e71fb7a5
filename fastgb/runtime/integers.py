"""Whole-number arithmetic that Python and kernels both use."""

from fastgb.runtime.compiler import inline


@inline
def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


@inline
def round_up(count: int, size: int) -> int:
    """The least multiple of `size` that is at least `count`."""
    return -(-count // size) * size
