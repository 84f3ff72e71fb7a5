"""What the trees minimise. A loss knows no grower."""
