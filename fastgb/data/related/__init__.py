"""Which rows may inform which; docs/related-rows.md has the rules.

`turns.py` holds the answer. `clues.py` decides what it rests on: the user's groups or time, a date column
(`dates.py`), or equal rows (`repeats.py`). A *cell* is the rows that are equal in every column and in their offset.
"""
