"""Fit and evaluate every cell of a study."""

import json
import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cdgmc.errors import CdgmcError
from cdgmc.eval.evaluation import evaluate
from cdgmc.files import StrPath
from cdgmc.generators import MODELS
from cdgmc.grammar.source import with_suggestion
from cdgmc.rules import compile_file, document_of
from cdgmc.studies.design import Entry, Fit, read_design
from cdgmc.studies.runner import Result, StoredTable, Task, run_tasks
from cdgmc.studies.summary import write_summary
from cdgmc.tables.options import ReadOptions

_TIMED_ROWS = 1000
_SPLIT_KEYS = ("holdout", "protocol", "drop", "drop_duplicates", "target", "task", "column_types")


def run_study(
    path: StrPath,
    folder: StrPath,
    *,
    data: StrPath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Fit and evaluate a grid of tables, models and settings. See docs/studies.md.

    Parameters
    ----------
    path : str or path
        The study file, in TOML.
    folder : str or path
        It gets results.csv, results.md and plots. Fits that it already holds are not run again.
    data : str, path or None, default=None
        The folder in which the study file's paths start; by default the one that it is in.
    jobs : int or None, default=None
        How many fits run at once; by default one a core.
    scheduler : str or None, default=None
        The address of a Dask cluster to run the fits on.

    Returns
    -------
    DataFrame
        A row for each cell: its table, model, mode, order, settings and seed, the `error` if its
        fit failed, and a column for each measure.

    Examples
    --------
    >>> import tempfile
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> design = 'models = ["tvae"]\\nsettings.epochs = 1\\ntables.ranges.data = "ranges.csv"'
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     real.to_csv(Path(folder, "ranges.csv"), index=False)
    ...     _ = Path(folder, "study.toml").write_text(design)
    ...     results = run_study(Path(folder, "study.toml"), Path(folder, "results"), jobs=1)
    >>> results[["table", "model", "mode", "seed", "error"]].to_dict("records")
    [{'table': 'ranges', 'model': 'tvae', 'mode': 'train', 'seed': 0, 'error': None}]
    """
    base, cells, work = Path(path).parent if data is None else Path(data), [], []
    for entry in read_design(path):
        rules, source = _inputs(entry, base)
        keys = {name: entry.keys[name] for name in _SPLIT_KEYS}
        for fit in entry.fits:
            identity = {"data": source.digest, "rules": rules, **keys, **fit._asdict()}
            work.append(Task(identity, partial(_run, fit, source, rules, keys)))
            cells.append((entry.name, fit))
    results = run_tasks(work, folder, jobs, scheduler)
    rows = [
        {"table": table, "model": fit.model, "mode": mode, "order": fit.order}
        | {"settings": json.dumps(fit.settings), "seed": fit.seed, "error": result.get("error")}
        | result.get(mode, {})
        for (table, fit), result in zip(cells, results, strict=True)
        for mode in fit.modes
    ]
    frame = pd.DataFrame(rows)
    write_summary(frame, Path(folder))
    return frame


def _inputs(entry: Entry, base: Path) -> tuple[str | None, StoredTable]:
    keys = entry.keys
    rules = compile_file(base / keys["rules"]) if keys["rules"] else None
    options = ReadOptions(**{name: keys[name] or None for name in ReadOptions.__annotations__})  # type: ignore[typeddict-item]
    source = StoredTable.read(base / keys["data"], document_of(rules), options)
    header = list(source.frame.columns)
    for name in filter(None, [keys["target"], *keys["drop"]]):
        if name not in header:
            absent = f"table {entry.name!r} has no column {name!r}"
            raise CdgmcError(with_suggestion(absent, str(name), header))
    frame = source.frame.drop(columns=keys["drop"])
    frame = frame.drop_duplicates() if keys["drop_duplicates"] else frame
    return rules.text if rules else None, source._replace(frame=frame)


def _run(fit: Fit, source: StoredTable, rules: str | None, keys: dict[str, Any]) -> Result:
    shuffled = source.frame.sample(frac=1, random_state=fit.seed)
    held = round(keys["holdout"] * len(shuffled))
    train, holdout = shuffled[held:], shuffled[:held]
    corrects_afterwards = fit.order == "auto" and fit.modes != ["train"]
    model = MODELS[fit.model](
        rules=rules,
        constrain="off" if corrects_afterwards else fit.modes[0],
        order=fit.order,
        column_types=keys["column_types"],
        random_state=fit.seed,
        progress=False,
        **fit.settings,
    )
    start = time.perf_counter()
    model.fit(train, **source.options)
    result, fit_seconds = {}, time.perf_counter() - start
    for mode in fit.modes:
        more = rules if corrects_afterwards and mode == "sample" else None
        fake = model.sample(len(train), random_state=fit.seed, rules=more)
        start = time.perf_counter()
        model.sample(_TIMED_ROWS, rules=more)
        times = {"fit_seconds": fit_seconds, "sample_seconds": time.perf_counter() - start}
        evaluation = evaluate(
            train,
            fake,
            holdout=holdout,
            rules=rules,
            target=keys["target"] or None,
            task=keys["task"] or None,
            protocol=keys["protocol"],
            column_types=keys["column_types"],
            random_state=fit.seed,
            **source.options,
        )
        spent = {"epsilon": model.privacy_["epsilon"]} if model.privacy_ else {}
        result[mode] = _figures(evaluation.to_dict()) | spent | times
    return result


def _figures(results: dict[str, Any]) -> dict[str, float | None]:
    rules, utility, detection = (results[name] or {} for name in ("rules", "utility", "detection"))
    figures = {name: rules.get(name) for name in ("cvr", "cvc", "scvc")}
    for prefix, section in (
        ("utility", utility.get("synthetic")),
        ("real_utility", utility.get("real")),
        ("detection", detection),
    ):
        figures |= {f"{prefix}_{name}": v for name, v in (section or {}).get("mean", {}).items()}
    figures["xgboost_detection_auc"] = detection.get("xgboost_auc")
    for name in ("pmse", "wasserstein", "jensen_shannon", "association_difference"):
        figures[name] = results["fidelity"][name]
    for name in ("exact_copy_share", "closer_to_training_share", "at_risk_share"):
        figures[name] = results["privacy"][name]
    return figures
