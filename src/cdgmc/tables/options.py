"""What a table may leave ambiguous."""

from dataclasses import dataclass
from typing import TypedDict

from cdgmc.errors import CdgmcError


class ReadOptions(TypedDict, total=False):
    """The keywords of every function that reads a table."""

    decimal: str | None  # "." or ","
    date_format: str | None  # as for strptime
    sheet: str | None
    encoding: str | None  # of a CSV file; UTF-8 by default


@dataclass(frozen=True)
class Options:
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    # For a private fit: no data row may decide the header, raise an error, or cause a warning.
    each_row_alone: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise CdgmcError('the decimal mark is "." or ","')
