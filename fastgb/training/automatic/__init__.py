"""A fit without `n_estimators`, which chooses what the user has not given. Start at `fit.py`."""
