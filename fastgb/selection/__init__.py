"""Cross-validation (`validation.py`) and random search (`search.py`), over a table that is binned once (`folds.py`)."""
