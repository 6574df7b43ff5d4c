"""Follow a model's utility and leakage through its training, over shadow fits."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from sklearn.base import clone

from cdgmc.errors import CdgmcError, DataError
from cdgmc.eval.copying import ClosestRecord, learned_embedding
from cdgmc.eval.detection import pmse
from cdgmc.eval.fidelity import column_distances
from cdgmc.eval.membership import SET_SIZE, outliers, traces
from cdgmc.eval.tables import Tables, read_tables
from cdgmc.eval.utility import Prediction, headline, utility
from cdgmc.files import StrPath, replacing
from cdgmc.generators import Autoregressive, Epoch, Generator
from cdgmc.generators.settings import validate
from cdgmc.rules import document_of
from cdgmc.studies.audit_report import SETS, summarise, write_report
from cdgmc.studies.runner import Result, StoredTable, Task, run_tasks
from cdgmc.tables.loading import without_identifiers
from cdgmc.tables.options import ReadOptions

_FEWEST_ROWS = 6 * SET_SIZE
_MOST_HELD_OUT = 10_000
_FAMILIES = ("xgboost", "embedding_mlp")


class _Setup(NamedTuple):
    """`pool` is in the order: the outliers, the random set, and the rows of every fit."""

    model: Generator
    pool: pd.DataFrame
    holdout: pd.DataFrame
    options: ReadOptions
    target: str | None

    def tables(self, synthetic: pd.DataFrame) -> Tables:
        types = self.model.column_types or {}
        document = without_identifiers(document_of(self.model.rules), types)
        return read_tables(self.pool, synthetic, self.holdout, document, types, self.options)


def audit(
    data: Any,
    folder: StrPath,
    model: Generator | None = None,
    *,
    every: int = 10,
    target: str | None = None,
    shadows: int = 16,
    repeats: int = 3,
    rows: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    random_state: int = 0,
    **options: Unpack[ReadOptions],
) -> dict[str, Any]:
    """Fit copies of a model, and attack each as it trains. See docs/privacy.md.

    The attack asks whether a set of 50 records, outlying or random, was among the training rows.

    Parameters
    ----------
    data : DataFrame, str or path
        The real table. A fifth is held out, and 300 rows must remain.
    folder : str or path
        It gets audit.json and report.html. Fits that it already holds are not run again.
    model : Generator or None, default=None
        The model to copy, which is itself left as it is; by default `Autoregressive()`.
    every : int, default=10
        The epochs from one measurement to the next. The last epoch is always measured.
    target : str or None, default=None
        The column to predict. Without one, utility is not measured.
    shadows : int, default=16
        The number of fits: a multiple of 4, and at least 8. Each set is in half of them.
    repeats : int, default=3
        On how many of those fits utility, pMSE and the rows at risk are measured.
    rows : int or None, default=None
        Train on at most this many rows.
    jobs : int or None, default=None
        How many fits run at once; by default one a core.
    scheduler : str or None, default=None
        The address of a Dask cluster to run the fits on.
    random_state : int, default=0
        Seeds the split and the fits, in place of the model's own seed.
    **options
        How to read the table: `decimal`, `date_format`, `sheet` and `encoding`.

    Returns
    -------
    dict
        What audit.json holds, such as the `verdict`, the `recommended_epoch`, the figures of all
        measured `epochs`, and those of real rows as the `baseline`.

    Examples
    --------
    >>> import tempfile
    >>> from cdgmc.generators import TVAE
    >>> real = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     found = audit(real, folder, TVAE(epochs=2, modes=1), every=1, shadows=8, jobs=1)
    >>> [point["epoch"] for point in found["epochs"]]
    [1, 2]
    >>> 0 <= found["epochs"][-1]["outliers"]["auc"] <= 1
    True
    """
    model = Autoregressive() if model is None else model
    validate(model)
    for is_met, demand in (
        (every >= 1, "`every` is at least 1"),
        (shadows >= 8 and shadows % 4 == 0, "`shadows` is a multiple of 4, and at least 8"),
        (1 <= repeats <= shadows, "`repeats` is from 1 to the number of shadows"),
        (0 <= random_state < 2**30, "the seed of an audit is from 0 to 2^30 - 1"),
    ):
        if not is_met:
            raise CdgmcError(demand)
    document = document_of(model.rules)
    source = StoredTable.read(data, document, options)
    setup = _set_up(source, model, target, rows, random_state)
    identity = {
        "data": source.digest,
        "model": [type(model).__name__, model.settings(), document.text],
        "audit": [every, target, rows, random_state],
    }
    work = [Task(identity | {"baseline": True}, partial(_baseline, setup, random_state))]
    # A shadow's lowest bits say which sets it has, so every four have all combinations.
    membership = [
        {name: bool(n >> bit & 1) for bit, name in enumerate(SETS)} for n in range(shadows)
    ]
    for number, members in enumerate(membership):
        seed, measured = random_state + number, number < repeats
        run = partial(_shadow, setup, members, every=every, measured=measured, seed=seed)
        work.append(Task(identity | {"shadow": number, "measured": measured}, run))
    results = run_tasks(work, folder, jobs, scheduler)
    if errors := [result["error"] for result in results if "error" in result]:
        raise CdgmcError(
            f"{len(errors)} fits failed; the same command tries them again. {errors[0]}"
        )
    about = {"model": type(model).__name__, "rows": len(setup.pool), "target": target}
    found = about | summarise(results[0], results[1:], membership, every)
    with replacing(Path(folder, "audit.json")) as path:
        path.write_text(json.dumps(found, indent=1))
    write_report(Path(folder, "report.html"), found)
    return found


def _set_up(
    source: StoredTable, model: Generator, target: str | None, rows: int | None, seed: int
) -> _Setup:
    shuffled = source.frame.sample(frac=1, random_state=seed)
    held = min(len(shuffled) // 5, _MOST_HELD_OUT)
    setup = _Setup(model, shuffled[held:][:rows], shuffled[:held], source.options, target)
    if min(len(setup.pool), _FEWEST_ROWS if rows is None else rows) < _FEWEST_ROWS:
        raise DataError(f"an audit needs {_FEWEST_ROWS} training rows, after a fifth is held out")
    tables = setup.tables(setup.holdout)
    if target is not None:
        tables.position(target)
    first = outliers(tables.real)
    order = np.r_[first, np.setdiff1d(np.arange(len(setup.pool)), first)]
    return setup._replace(pool=setup.pool.take(order))


def _measurer(tables: Tables, target: str | None, seed: int) -> Callable[[np.ndarray], Result]:
    column = None if target is None else tables.position(target)
    closest = ClosestRecord(tables.real, learned_embedding(tables, column, seed), 1.0, seed)

    def measure(synthetic: np.ndarray) -> Result:
        compared = tables._replace(synthetic=synthetic)
        by_column = column_distances(compared).values()
        distances = [distance["jensen_shannon"] or 0 for distance in by_column]
        found: Result = {
            "pmse": pmse(compared, seed),
            "at_risk_share": closest.share(synthetic),
            "jensen_shannon": float(np.mean(distances)),
        }
        if column is not None:
            prediction = Prediction(compared, column, seed)
            useful = utility(compared, prediction, families=_FAMILIES, baseline=False)
            if isinstance(useful, dict):
                found |= _headlines(useful)
        return found

    return measure


def _baseline(setup: _Setup, seed: int) -> Result:
    """The utility of the real training rows, and the other measures of fresh real rows."""
    tables = setup.tables(setup.holdout)
    found = _measurer(tables, setup.target, seed)(tables.synthetic)
    if setup.target is None:
        return {"figures": found, "score": None}
    prediction = Prediction(tables, tables.position(setup.target), seed)
    trained_on_real = tables._replace(synthetic=tables.real)
    real = utility(trained_on_real, prediction, families=_FAMILIES, baseline=False)
    if isinstance(real, str):
        raise DataError(f"utility cannot be measured: {real}")
    return {"figures": found | _headlines(real), "score": headline(real["task"])}


def _headlines(useful: Result) -> Result:
    families = useful["synthetic"]["families"]
    return {family: scores[headline(useful["task"])] for family, scores in families.items()}


def _shadow(
    setup: _Setup, members: dict[str, bool], every: int, measured: bool, seed: int
) -> Result:
    kept = np.ones(len(setup.pool), bool)
    kept[: 2 * SET_SIZE] = np.repeat(list(members.values()), SET_SIZE)
    tables, shots = setup.tables(setup.holdout), list[Result]()
    measure = measured and _measurer(tables._replace(real=tables.real[kept]), setup.target, seed)
    model, last = clone(setup.model).set_params(random_state=seed, progress=False), 0

    def take_snapshot() -> None:
        fake = setup.tables(model.sample(len(setup.pool), random_state=seed)).synthetic
        found = traces(tables.real[: 2 * SET_SIZE], fake, tables.real, tables.sizes)
        figures = measure(fake) if measure else {}
        shots.append({"epoch": last, "traces": found.tolist(), "figures": figures})

    def after_epoch(epoch: Epoch) -> None:
        nonlocal last
        last = epoch.number
        if last % every == 0:
            take_snapshot()

    model.fit(
        setup.pool[kept].sample(frac=1, random_state=seed), callback=after_epoch, **setup.options
    )
    if last % every:
        take_snapshot()
    return {"snapshots": shots, "privacy": model.privacy_}
