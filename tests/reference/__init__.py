"""Short, slow and obvious twins of the kernels, in NumPy. Nothing here imports fastgb."""
