"""What the trees minimise. `base.py` says what a loss provides and how to add one. A loss knows no grower."""
