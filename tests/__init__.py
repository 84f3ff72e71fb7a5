"""The tests mirror the package. `reference` holds plain NumPy twins of the kernels."""
