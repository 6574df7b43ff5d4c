"""Repair a table in a file."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from cdgmc.files import StrPath, refuse_overwriting, replacing
from cdgmc.grammar.document import Document
from cdgmc.runtime.jobs import Job
from cdgmc.runtime.reports import RepairReport
from cdgmc.tables.formats.parquet.folders import parts_in
from cdgmc.tables.opening import kind_of, open_file, reading_errors, source_kind
from cdgmc.tables.options import Options


def repair_file(
    document: Document, source: StrPath, target: StrPath, rejects: StrPath | None, options: Options
) -> RepairReport:
    targets = [target] if rejects is None else [target, rejects]
    kinds = list(map(kind_of, targets))
    for position, path in enumerate(targets):
        refuse_overwriting(path, source, *targets[:position])
        _refuse_writing_among_parts(path, source)
    table = open_file(source, document, options, may_drop_rows=rejects is not None)
    job, table_kind = Job(document, table), source_kind(source)
    with ExitStack() as stack:
        finals = [stack.enter_context(replacing(path)) for path in reversed(targets)][::-1]
        # Another format is made from a repaired file in the table's format.
        drafts = [
            final if kind == table_kind else final.with_name(f"{final.name}.{table_kind}")
            for final, kind in zip(finals, kinds, strict=True)
        ]
        for draft in set(drafts) - set(finals):
            stack.callback(draft.unlink, missing_ok=True)
        writers = table.sink, table.rejects_sink
        sinks = [partial(writer, draft) for writer, draft in zip(writers, drafts, strict=False)]
        with reading_errors(source, unless_written=True):
            report = job.repair(sinks[0], sinks[1] if rejects else None)
            for draft, final, kind in zip(drafts, finals, kinds, strict=True):
                if draft != final:
                    _convert(document, job, draft, final, kind, options, valid=final is finals[0])
    return report


def _refuse_writing_among_parts(target: StrPath, source: StrPath) -> None:
    if Path(source).is_dir():
        with reading_errors(source):
            refuse_overwriting(target, *parts_in(Path(source)))  # which may be links


def _convert(
    document: Document, job: Job, draft: Path, final: Path, kind: str, options: Options, valid: bool
) -> None:
    from cdgmc.tables.converting import convert

    # Rejected rows may break their types, so they stay text.
    columns = job.columns if valid else None
    ruled = {job.positions[column.reading.name]: column for column in columns or ()}
    convert(open_file(draft, document, options), ruled, final, kind)
