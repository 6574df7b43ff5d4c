"""The exceptions that cdgmc and its generated modules raise."""


class CdgmcError(ValueError):
    """Bad rules, bad data or bad usage. The message names the cause and holds no cell value."""


class DataError(CdgmcError):
    """A table or tensor that the rules cannot be applied to."""


class RowError(DataError):
    """A row for which no valid correction exists."""


class CdgmcWarning(UserWarning):
    """Something that is legal but probably not what was meant."""
