"""Run every measure on one synthetic table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Unpack

import numpy as np

from cdgmc.errors import CdgmcError
from cdgmc.eval.compliance import Shape, compliance, shapes
from cdgmc.eval.copying import copying
from cdgmc.eval.detection import FEWEST_ROWS, detection, pmse
from cdgmc.eval.fidelity import associations, fidelity
from cdgmc.eval.tables import Tables, blaming, read_tables
from cdgmc.eval.utility import Prediction, utility
from cdgmc.eval.verdict import describe, judge
from cdgmc.files import StrPath, refuse_overwriting
from cdgmc.rules import Rules, document_of
from cdgmc.runtime.jobs import Job
from cdgmc.tables.loading import without_identifiers
from cdgmc.tables.options import ReadOptions


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of `evaluate`. It prints as its verdict, and gives its sections by name.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> evaluation = cdgmc.evaluate(real, real.assign(low=3), rules="high >= low")
    >>> evaluation["rows"]["synthetic"]
    100
    """

    _results: dict[str, Any]
    _tables: Tables
    _shapes: list[Shape]
    _associations: list[np.ndarray]
    _sources: list[StrPath] = field(default_factory=list)

    def __getitem__(self, section: str) -> Any:
        return self._results[section]

    def to_dict(self) -> dict[str, Any]:
        """Give every figure, as `evaluate --json` prints them.

        Returns
        -------
        dict
            By section.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
        >>> evaluation = cdgmc.evaluate(real, real.assign(low=3), rules="high >= low")
        >>> evaluation.to_dict()["protocol"]
        'quick'
        """
        return self._results

    def to_html(self, path: StrPath, *, real_rows: bool = False) -> None:
        """Write the report as one page that opens offline.

        Parameters
        ----------
        path : path
            The file to write.
        real_rows : bool, default=False
            Whether the scatter plots show real rows.

        Examples
        --------
        >>> import cdgmc, os, tempfile, pandas as pd
        >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
        >>> evaluation = cdgmc.evaluate(real, real.assign(low=3), rules="high >= low")
        >>> folder = tempfile.TemporaryDirectory()
        >>> evaluation.to_html(f"{folder.name}/report.html")
        >>> os.listdir(folder.name)
        ['report.html']
        >>> folder.cleanup()
        """
        from cdgmc.eval import charts
        from cdgmc.eval.page import write_page

        refuse_overwriting(path, *self._sources)
        write_page(
            path,
            "evaluation.html",
            **self._results,
            real_rows=real_rows,
            distributions=charts.distributions(self._tables, self["fidelity"]["columns"]),
            heat_maps=charts.heat_maps(self._tables.names, *self._associations),
            scatters=charts.rule_scatters(self._tables, self._shapes, real_rows),
        )

    def __repr__(self) -> str:
        return describe(self["verdict"])


def evaluate(
    real: Any,
    synthetic: Any,
    *,
    holdout: Any = None,
    rules: Rules | str | None = None,
    target: str | None = None,
    task: str | None = None,
    protocol: str = "quick",
    risk_weight: float = 1.0,
    column_types: Mapping[str, str] | None = None,
    random_state: int = 0,
    **options: Unpack[ReadOptions],
) -> Evaluation:
    """Compare a synthetic table with the real one. See docs/evaluation.md.

    Parameters
    ----------
    real : DataFrame, Table or path
        A pandas or polars DataFrame, an Arrow Table, or the path of a CSV, Parquet or xlsx file.
    synthetic : DataFrame, Table or path
        From any tool, with the same columns.
    holdout : DataFrame, Table or path, optional
        Real rows that the generator never saw.
    rules : Rules or str, optional
        To check in both tables.
    target : str, optional
        The column to predict, for utility.
    task : {"classification", "regression"}, optional
        By default the target's type decides.
    protocol : {"quick", "full"}, default="quick"
        "full" tunes each model, and is much slower.
    risk_weight : float, default=1.0
        Below 1, more rows count as at risk.
    column_types : mapping of str to str, optional
        Types by column, in place of those that are read: real, integer, decimal(N), date, datetime,
        time, duration, category or identifier.
    random_state : int, default=0
        For the splits and the models.
    **options
        `decimal`, `date_format`, `sheet` and `encoding`, for a table that leaves them unclear.

    Returns
    -------
    Evaluation
        Every figure, and the verdict.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> evaluation = cdgmc.evaluate(real, real.assign(low=3), rules="high >= low")
    >>> evaluation["rules"]["cvr"]
    0.5
    """
    _validate(protocol, risk_weight, random_state)
    document = without_identifiers(document_of(rules), column_types)
    seed, full = int(random_state), protocol == "full"
    tables = read_tables(real, synthetic, holdout, document, column_types or {}, options)
    column = None if target is None else tables.position(str(target))
    prediction = None if column is None else Prediction(tables, column, seed, task)
    unmeasured, ruled, rule_shapes = {}, None, []
    if document.ruled_columns:
        reports = []
        for role in ("real", "synthetic"):
            with blaming(role):
                reports.append(Job(document, tables.cells[role]).check())
        rule_shapes = shapes(document, tables)
        ruled = compliance(reports[0], reports[1], rule_shapes, tables)
    else:
        unmeasured["rules"] = "No rules were given, so none were checked."
    useful = "no target was given" if prediction is None else utility(tables, prediction, full)
    if isinstance(useful, str):
        unmeasured["utility"] = f"Utility was not measured: {useful}."
    if (detected := detection(tables, full, seed)) is None:
        unmeasured["detection"] = f"Detection needs at least {FEWEST_ROWS} rows of each table."
    if holdout is None:
        unmeasured["holdout"] = (
            "Without a holdout, it is unknown whether synthetic rows are closer to training rows "
            "than to fresh ones. Detection and utility use rows that the generator saw, which "
            "flatters one that copies."
        )
    pairs = [associations(rows, tables.sizes, seed) for rows in (tables.real, tables.synthetic)]
    counts = {"real": tables.real, "synthetic": tables.synthetic, "holdout": tables.holdout}
    results = {
        "rows": {role: None if rows is None else len(rows) for role, rows in counts.items()},
        "protocol": protocol,
        "rules": ruled,
        "fidelity": {"pmse": pmse(tables, seed)} | fidelity(tables, pairs),
        "detection": detected,
        "utility": None if isinstance(useful, str) else {"target": str(target)} | useful,
        "privacy": copying(tables, column, float(risk_weight), seed),
        "unmeasured": unmeasured,
    }
    files = [data for data in (real, synthetic, holdout) if isinstance(data, str | os.PathLike)]
    return Evaluation({"verdict": judge(results)} | results, tables, rule_shapes, pairs, files)


def _validate(protocol: str, risk_weight: float, seed: int) -> None:
    if protocol not in ("quick", "full"):
        raise CdgmcError("the protocol is quick or full")
    if not (isinstance(risk_weight, Real) and 0 < risk_weight < np.inf):
        raise CdgmcError("the risk weight is a number above 0")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**31):
        raise CdgmcError("the seed of an evaluation is a whole number from 0 to 2^31 - 1")
