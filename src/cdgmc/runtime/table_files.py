"""Check and repair tables in files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa

from cdgmc.errors import CdgmcError, DataError
from cdgmc.extras import needs_extra
from cdgmc.files import StrPath, refuse_overwriting, replacing
from cdgmc.grammar.document import Document
from cdgmc.runtime.jobs import Job
from cdgmc.runtime.reports import CheckReport, RepairReport
from cdgmc.tables.formats.base import Options, TableFile
from cdgmc.tables.formats.csv.encodings import ENCODING_ADVICE
from cdgmc.tables.formats.parquet.folders import parts_in

_KINDS = {".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".tab": "tsv"}
_KINDS |= {f"{suffix}.gz": kind for suffix, kind in _KINDS.items()}
_KINDS |= {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"}


def check_file(document: Document, path: StrPath, options: Options) -> CheckReport:
    table = open_table(document, path, options)
    with reading_errors(path):
        return Job(document, table).check()


def repair_file(
    document: Document, source: StrPath, target: StrPath, rejects: StrPath | None, options: Options
) -> RepairReport:
    targets = [target] if rejects is None else [target, rejects]
    kinds = list(map(kind_of, targets))
    for position, each in enumerate(targets):
        refuse_overwriting(each, source, *targets[:position])
        _refuse_writing_among_parts(each, source)
    table = open_table(document, source, options, may_drop_rows=rejects is not None)
    job, own = Job(document, table), _source_kind(source)
    with ExitStack() as stack:
        finals = [stack.enter_context(replacing(each)) for each in reversed(targets)][::-1]
        # Another format is made from a repaired file in the table's own.
        drafts = [
            final if kind == own else final.with_name(f"{final.name}.{own}")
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
                    _convert(document, job, draft, final, kind, options, final is finals[0])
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
    ruled = {job.positions[c.reading.name]: c for c in job.columns or () if valid}
    convert(open_table(document, draft, options), ruled, final, kind)


def kind_of(path: StrPath) -> str:
    name = Path(path).name.lower()
    if kind := next((kind for suffix, kind in _KINDS.items() if name.endswith(suffix)), None):
        return kind
    raise CdgmcError(
        f"cannot tell the format of {path}: its name must end in .csv, .tsv, .csv.gz, .tsv.gz, "
        ".parquet or .xlsx"
    )


def _source_kind(path: StrPath) -> str:
    if Path(path).is_dir():
        return "parquet"
    if not Path(path).is_file():
        raise DataError(f"cannot read {path}: there is no such file")
    return kind_of(path)


def open_table(
    document: Document, path: StrPath, options: Options, may_drop_rows: bool = False
) -> TableFile:
    with reading_errors(path):
        kind, wanted = _source_kind(path), document.ruled_columns()
        if kind == "parquet":
            from cdgmc.tables.formats.parquet.file import ParquetFile

            return ParquetFile(Path(path).absolute(), options, may_drop_rows)
        if kind == "xlsx":
            with needs_extra("xlsx"):
                from cdgmc.tables.formats.xlsx.file import Workbook

            return Workbook(Path(path), wanted, options)
        from cdgmc.tables.formats.csv.file import DelimitedFile

        return DelimitedFile(Path(path), wanted, options)


@contextmanager
def reading_errors(path: StrPath, unless_written: bool = False) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        # A damaged input has no error number; a full disk has one, and names the output instead.
        if unless_written and getattr(error, "errno", None):
            raise
        raise DataError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text; {ENCODING_ADVICE}") from None
