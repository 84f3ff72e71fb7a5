"""Checks before a release, on other systems and other versions of Numba: `python -m platforms`."""
