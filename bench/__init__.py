"""The benchmarks behind docs/benchmarks.md. Run `python -m bench --help` in the checkout."""
