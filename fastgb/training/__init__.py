"""The round loop, and what surrounds it: settings, sampling, validation and progress."""
