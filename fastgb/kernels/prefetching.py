"""Fetch the next block's memory a little at a time, while this block's rows are added up.

Adding is bound by stores, so the fetches cost nothing. Their state is a few words on the stack: the addresses of 16
streams, which are all fetched at the same pace, and then the three counters named here.
"""

from numba import uint8

from fastgb.runtime.compiler import inline
from fastgb.runtime.spans import prefetch, span_at
from fastgb.runtime.structs import CACHE_LINE, Longs

N_STREAMS = 16
BYTES_FETCHED = 16  # of each stream
BYTES_WANTED = 17
ROWS_PER_LINE = 18  # to add between one cache line of each stream and the next
PREFETCH_WORDS = 19

PrefetchState = Longs  # all zeros fetch nothing


@inline
def start_prefetching(state: PrefetchState, n_bytes: int, n_rows: int) -> None:
    """Spread the fetching of `n_bytes` of each stream over the adding of `n_rows`."""
    state[BYTES_FETCHED] = 0
    state[BYTES_WANTED] = n_bytes
    state[ROWS_PER_LINE] = max(8, (CACHE_LINE * n_rows // n_bytes) & -4)  # rows are added in fours


@inline
def prefetch_some(state: PrefetchState, n_done: int, n_rows: int) -> int:
    """Call it after adding `n_done` of `n_rows`. It returns the number of rows at which to call again."""
    if state[BYTES_FETCHED] >= state[BYTES_WANTED]:
        return n_rows
    for stream in range(N_STREAMS):
        prefetch(span_at(state[stream], uint8, 0), state[BYTES_FETCHED])
    state[BYTES_FETCHED] += CACHE_LINE
    return min(n_done + state[ROWS_PER_LINE], n_rows)
