"""A fit's rows: the Dataset, what comes with each row, and which rows are related."""
