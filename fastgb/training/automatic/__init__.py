"""A fit without `n_estimators`, which chooses its own settings."""
