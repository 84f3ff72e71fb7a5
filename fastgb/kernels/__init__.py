"""The compiled loops of training, over plain arrays."""
