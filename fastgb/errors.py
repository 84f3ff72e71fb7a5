"""fastgb's own errors and warnings. Other bad input raises a plain ValueError or TypeError."""


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit` or `load`."""


class ModelFileError(ValueError):
    """A file is not a whole fastgb model that this version can read."""


class NoEffectWarning(UserWarning):
    """A setting belongs to another loss or grower than the one in use."""


class CheckpointWarning(UserWarning):
    """A checkpoint could not be written. The fit goes on."""
