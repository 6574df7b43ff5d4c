"""The exceptions that cdgmc and its generated modules raise."""


class CdgmcError(ValueError):
    """Bad rules, bad data or bad usage. The message names the cause and holds no cell value.

    Examples
    --------
    >>> issubclass(DataError, CdgmcError)
    True
    """


class DataError(CdgmcError):
    """A table or tensor that the rules cannot be applied to.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> cdgmc.compile("a >= 0").check(pd.DataFrame({"b": [1]}))
    Traceback (most recent call last):
    cdgmc.errors.DataError: the table has no column 'a' (line 1)
    """


class RowError(DataError):
    r"""A row for which no valid correction exists.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> cdgmc.compile("fixed a\na >= 0").repair(pd.DataFrame({"a": [-1]}))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    cdgmc.errors.RowError: row 1 cannot be corrected: column 'a' is fixed, ...
    """


class CdgmcWarning(UserWarning):
    """Something that is legal but probably not what was meant.

    Examples
    --------
    >>> import cdgmc, pandas as pd, warnings
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", CdgmcWarning)
    ...     report = cdgmc.compile('sex == "Male"').check(pd.DataFrame({"sex": ["male"]}))
    >>> print(caught[0].message)
    column 'sex' never holds 'Male'; did you mean 'male'?
    """
