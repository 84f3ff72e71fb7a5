"""The only code that knows LLVM and threads. It knows nothing of boosting. docs/kernels.md shows how to use it.

- What a kernel is written in: `compiler`, `structs`, `spans`, `vectors`, `atomics` and `integers`.
- How it becomes machine code: `lowering`, `vector_type`, `numba_internals`, `native` and `cache`.
- How it runs: `program`, `thread_pool`, `scheduler`, `threads` and `events`.
- What gives a model the same bits anywhere: `arithmetic`, `exact_sums`, `hashing` and `all_rows`.
"""
