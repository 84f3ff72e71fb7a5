"""Cross-validation and random search, over a table that is binned once."""
