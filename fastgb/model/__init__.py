"""A fitted model as plain arrays. Growers write it; inference and formats read it."""
