"""Run jobs in parallel and keep each result in a file, so that a stopped run resumes."""

import hashlib
import json
import multiprocessing
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import pandas as pd
import pyarrow as pa

from cdgmc.errors import CdgmcError
from cdgmc.extras import needs_extra
from cdgmc.failures import describe_failure
from cdgmc.files import StrPath, replacing
from cdgmc.grammar.document import Document
from cdgmc.grammar.source import printable
from cdgmc.interrupts import end_with_parent, is_interrupt
from cdgmc.progress import Progress
from cdgmc.tables.columns.base import UNSURE
from cdgmc.tables.opening import load_table
from cdgmc.tables.options import Options, ReadOptions

Result = dict[str, Any]


class Task(NamedTuple):
    identity: Mapping[str, Any]  # all that decides the result, in JSON's types
    work: Callable[[], Result]


class StoredTable(NamedTuple):
    """A table's cells as they are stored, which can be split and sent to a worker."""

    frame: pd.DataFrame
    options: ReadOptions
    digest: str

    @classmethod
    def read(cls, data: object, document: Document, options: ReadOptions) -> "StoredTable":
        table = load_table(data, document, Options(**options))
        arrays = table.learnable_columns()
        frame = pa.table(arrays, list(table.header)).to_pandas(types_mapper=pd.ArrowDtype)
        options = ReadOptions(
            decimal=None if table.decimal == UNSURE else table.decimal,
            date_format=table.date_format,
        )
        cells = pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes()
        return cls(frame, options, _digest(repr((table.header, options)).encode() + cells))


def run_tasks(
    jobs: Sequence[Task], folder: StrPath, workers: int | None, scheduler: str | None
) -> list[Result]:
    """Each job's result, or {"error": why}. Those that failed before are tried again."""
    cells = Path(folder, "cells")
    if workers is not None and workers < 1:
        raise CdgmcError("the number of jobs is at least 1")
    try:
        cells.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CdgmcError(f"cannot write {folder}: {error.strerror}") from None
    names = (_digest(json.dumps(job.identity, sort_keys=True).encode()) for job in jobs)
    paths = [cells / f"{name}.json" for name in names]
    results = list(map(_saved, paths))
    waiting = [number for number, result in enumerate(results) if "error" in result]
    with ExitStack() as stack:
        if scheduler and waiting:
            stack.enter_context(_cluster(scheduler))
            stack.enter_context(joblib.parallel_config("dask"))
        done = len(jobs) - len(waiting)
        progress = stack.enter_context(Progress(len(jobs), done, "fit", show=True))
        attempts = _attempt_all({number: jobs[number] for number in waiting}, workers)
        for number, result in stack.enter_context(closing(attempts)):
            with replacing(paths[number]) as partial:
                partial.write_text(json.dumps({"job": jobs[number].identity, "result": result}))
            results[number] = result
            if "error" in result:
                progress.say(printable(f"a fit failed: {result['error']}"))
            progress.advance()
    return results


def _attempt_all(jobs: Mapping[int, Task], workers: int | None) -> Generator[tuple[int, Result]]:
    """Each job's number and result, as it ends. Closing this stops the workers."""
    parallel = joblib.Parallel(
        workers or -1,
        return_as="generator_unordered",
        batch_size=1,
        initializer=end_with_parent,
        initargs=(_lifeline()[0],),
    )
    try:
        yield from parallel(joblib.delayed(_attempt)(n, job.work) for n, job in jobs.items())
    except BrokenExecutor:
        raise CdgmcError(
            "a worker process died, perhaps for lack of memory; "
            "the same command resumes, and fewer jobs at once need less"
        ) from None


@cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe's reading and writing ends, open until this process ends, however that happens."""
    return multiprocessing.Pipe(duplex=False)


def _attempt(number: int, work: Callable[[], Result]) -> tuple[int, Result]:
    try:
        # On a cluster, scikit-learn would otherwise send its trees out as further jobs.
        with warnings.catch_warnings(record=True) as caught, joblib.parallel_config("sequential"):
            warnings.simplefilter("always")
            result = work()
    except Exception as error:  # one fit must not end the others
        if is_interrupt(error):
            raise KeyboardInterrupt from None
        return number, {"error": describe_failure(error)}
    return number, result | {"warnings": sorted({str(warning.message) for warning in caught})}


def _saved(path: Path) -> Result:
    try:
        return dict(json.loads(path.read_text())["result"])
    except (OSError, ValueError, KeyError, TypeError):
        return {"error": "not run yet"}


def _cluster(scheduler: str) -> Any:
    with needs_extra("dask"):
        from distributed import Client
    try:
        return Client(scheduler, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise CdgmcError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
