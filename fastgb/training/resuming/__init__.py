"""Going on after a crash: the trees so far are kept, and replayed."""
