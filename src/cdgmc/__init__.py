"""Make every row of a table or tensor obey rules written as text."""

from cdgmc.errors import CdgmcError, CdgmcWarning, DataError, RowError
from cdgmc.grammar.source import RuleError
from cdgmc.rules import Rules, compile, compile_file

__version__ = "0.1.0"
__all__ = [
    "CdgmcError",
    "CdgmcWarning",
    "DataError",
    "RowError",
    "RuleError",
    "Rules",
    "compile",
    "compile_file",
]
