"""From a Dataset to a model. A *fit* (`fitting.py`) is one or more *runs* (`run.py`) of the boosting loop."""
