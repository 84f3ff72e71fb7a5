"""From a table's values to bins."""
