"""Make every row of a table or tensor obey rules written as text."""

from typing import TYPE_CHECKING, Any

from cdgmc.errors import CdgmcError, CdgmcWarning, DataError, RowError
from cdgmc.extras import needs_extra
from cdgmc.files import StrPath
from cdgmc.grammar.source import RuleError

if TYPE_CHECKING:
    from cdgmc.eval.evaluation import evaluate as evaluate
    from cdgmc.generators import Generator
    from cdgmc.mining.suggestion import suggest as suggest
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
    "load",
]


def load(path: StrPath, *, device: str = "cpu") -> "Generator":
    """Read a model that `Generator.save` or `cdgmc fit` wrote.

    Parameters
    ----------
    path : path
        The model file.
    device : str, default="cpu"
        Where it will sample.

    Returns
    -------
    Generator
        A fitted model, with its rules.

    Examples
    --------
    >>> import cdgmc, tempfile, pandas as pd
    >>> from cdgmc.generators import Autoregressive
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> model = Autoregressive(rules="high >= low", epochs=1).fit(real)
    >>> folder = tempfile.TemporaryDirectory()
    >>> model.save(f"{folder.name}/model.cdgm")
    >>> cdgmc.load(f"{folder.name}/model.cdgm").sample(3).shape
    (3, 2)
    >>> folder.cleanup()
    """
    from cdgmc.generators.model_file import load_model

    return load_model(path, device)


def __getattr__(name: str) -> Any:
    """Libraries load when they are first used, so the command can report a failure to load."""
    if name in ("Rules", "compile", "compile_file"):
        from cdgmc import rules

        return getattr(rules, name)
    if name == "suggest":
        from cdgmc.mining.suggestion import suggest

        return suggest
    if name == "evaluate":
        with needs_extra("eval"):
            from cdgmc.eval.evaluation import evaluate

        return evaluate
    raise AttributeError(f"module 'cdgmc' has no attribute {name!r}")
