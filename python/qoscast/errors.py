"""What qoscast raises. A file that cannot be read or written raises the usual `OSError`."""


class QoscastError(Exception):
    """The base of the others."""


class UsageError(QoscastError, ValueError):
    """The request is wrong whatever the data: an unknown model, setting or argument value."""


class DataError(QoscastError, ValueError):
    """The input cannot be used as it is."""


class LimitError(QoscastError):
    """The input is past a stated limit, or too large for the chosen model."""


class ModelFileError(QoscastError):
    """A model file is damaged, foreign or too new."""


class UnsupportedError(QoscastError):
    """The model does not have this ability."""
