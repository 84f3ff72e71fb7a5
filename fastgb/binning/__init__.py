"""From a table's numeric values to bins."""
