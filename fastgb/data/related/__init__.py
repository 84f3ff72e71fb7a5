"""Which rows may inform which. `turns.py` holds the answer, and the other files find the relations that it rests on."""
