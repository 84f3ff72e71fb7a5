"""From a table's numeric values to bins. Start at `table.py`, which makes the `Binned` parts of `binned.py`.

1. Find edges from a sample of rows: `column_sample`, `edges`, `near_equal`, `bin_sizes`.
2. Code every row under them: `dense` and `filling`, or `sparse`; both by way of `coding`.
3. Give bins to the values that the sample missed: `rare_values`.
4. List the codes of mostly constant columns row by row too: `sparse_panels`.
"""
