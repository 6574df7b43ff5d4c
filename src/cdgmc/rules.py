"""Compiled rules: the object that users hold."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, cast

from cdgmc.compiler.limits import Budget
from cdgmc.compiler.planner import analyse, make_plan
from cdgmc.compiler.system import System
from cdgmc.compiler.types import open_types, tensor_types
from cdgmc.errors import CdgmcError, CdgmcWarning
from cdgmc.files import StrPath
from cdgmc.grammar.document import Document, read_document
from cdgmc.grammar.parser import MAX_CHARACTERS
from cdgmc.grammar.source import Source
from cdgmc.plan.steps import Plan
from cdgmc.targets.explain import explain
from cdgmc.targets.pytorch import emit

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from cdgmc.runtime.frames import Repaired
    from cdgmc.runtime.reports import CheckReport, RepairReport
    from cdgmc.tables.formats.base import Options, Table
    from cdgmc.tables.formats.frames import FrameTable

Frame = TypeVar("Frame")  # a pandas or Dask DataFrame


class ReadOptions(TypedDict, total=False):
    """What a table may leave ambiguous."""

    decimal: str | None  # "." or ","
    date_format: str | None  # as for strptime
    sheet: str | None
    encoding: str | None  # of a CSV file; UTF-8 by default


class Rules:
    """A set of rules that can all hold. Make one with `compile` or `compile_file`."""

    def __init__(self, source: Source, order: Sequence[str] | None = None) -> None:
        self._arguments = source, order
        budget = Budget()
        with source.collecting() as problems:
            self.document = read_document(source, problems)
            if order is not None and not problems:
                self.document.reorder(order)
            self._system = analyse(self.document, open_types(self.document), budget, problems)
        self.plan = make_plan(self._system)

    @property
    def text(self) -> str:
        return self.document.source.text

    @property
    def columns(self) -> list[str]:
        """The default layout of a tensor."""
        return list(self.plan.columns)

    @property
    def order(self) -> list[str]:
        """The ruled columns, most trusted first."""
        return list(self.plan.order)

    def explain(self) -> str:
        """The order, each column's bounds, and the redundant rules."""
        return explain(self._system, self.plan)

    def to_python(self) -> str:
        """The source of a standalone module that defines `ConstraintLayer`."""
        system, plan = self._for_tensors
        return emit(plan, system.types)

    def layer(self, columns: Sequence[str] | None = None) -> "torch.nn.Module":
        """A differentiable layer for tensors whose last dimension holds `columns`."""
        from cdgmc.runtime.layer import FusedLayer

        return FusedLayer(self._for_tensors[1], columns)

    def check(self, data: Any, **options: Unpack[ReadOptions]) -> "CheckReport":
        """Count the violations in a pandas or Dask DataFrame, or in the file at a path."""
        if isinstance(data, str | os.PathLike):
            from cdgmc.runtime.table_files import check_file

            return check_file(self.document, data, table_options(options))
        if _is_dask(data):
            from cdgmc.runtime.distributed import Partitions

            return Partitions(self.document, data, table_options(options)).check()
        from cdgmc.runtime.jobs import Job

        return Job(self.document, frame_table(data, options)).check()

    def repair(self, data: Frame, **options: Unpack[ReadOptions]) -> Frame:
        """A new frame with the same index, columns and dtypes, in which every row is valid."""
        if _is_dask(data):
            from cdgmc.runtime.distributed import Partitions

            return cast(Frame, Partitions(self.document, data, table_options(options)).repair())
        return cast(Frame, self.repair_with_report(cast("pd.DataFrame", data), **options).frame)

    def repair_with_report(
        self, data: "pd.DataFrame", *, set_aside: bool = False, **options: Unpack[ReadOptions]
    ) -> "Repaired":
        """The repaired frame, what changed, and with `set_aside` the rows beyond repair."""
        from cdgmc.runtime.frames import repair_frame

        return repair_frame(self.document, frame_table(data, options), set_aside)

    def repair_file(
        self,
        source: StrPath,
        target: StrPath,
        *,
        rejects: StrPath | None = None,
        **options: Unpack[ReadOptions],
    ) -> "RepairReport":
        """Write a repaired copy. Rows beyond repair go to `rejects`, or without it are an error."""
        from cdgmc.runtime.table_files import repair_file

        return repair_file(self.document, source, target, rejects, table_options(options))

    @cached_property
    def _for_tensors(self) -> tuple[System, Plan]:
        document = self.document
        if document.missing_codes:
            warnings.warn(
                "`missing` codes apply to tables only: a layer treats them as numbers",
                CdgmcWarning,
                stacklevel=4,
            )
        types = tensor_types(document)
        # Only these can make an undeclared column anything but a real number.
        nodes = {node.kind for rule in document.rules for node in rule.walk()}
        kinds = {each.kind for each in types.values()}
        if not nodes & {"label", "date", "suffixed"} and kinds <= {"number"}:
            return self._system, self.plan
        with document.source.collecting() as problems:
            system = analyse(document, types, Budget(), problems)
        return system, make_plan(system)

    def __reduce__(self) -> tuple[type["Rules"], tuple[Source, Sequence[str] | None]]:
        return Rules, self._arguments

    def __repr__(self) -> str:
        return f"<Rules: {len(self.document.rules)} rules on {len(self.plan.order)} columns>"


def table_options(options: ReadOptions, each_row_alone: bool = False) -> "Options":
    from cdgmc.tables.formats.base import Options

    if options.get("decimal") not in (None, ".", ","):
        raise CdgmcError('the decimal mark is "." or ","')
    return Options(**options, each_row_alone=each_row_alone)


def _is_dask(data: object) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def frame_table(data: object, options: ReadOptions, each_row_alone: bool = False) -> "FrameTable":
    import pandas as pd

    from cdgmc.tables.formats.frames import FrameTable

    if not isinstance(data, pd.DataFrame):
        hint = "for a file use repair_file" if isinstance(data, str | os.PathLike) else "convert it"
        raise CdgmcError(f"expected a pandas DataFrame, not {type(data).__name__}; {hint}")
    return FrameTable(data, table_options(options, each_row_alone))


@contextmanager
def open_data(
    data: object, document: Document, options: ReadOptions, each_row_alone: bool = False
) -> Iterator["Table"]:
    """A frame, or the file at a path."""
    from cdgmc.runtime.table_files import open_table, reading_errors

    if isinstance(data, str | os.PathLike):
        with reading_errors(data):
            yield open_table(document, data, table_options(options, each_row_alone))
    else:
        yield frame_table(data, options, each_row_alone)


def parse(text: str, name: str = "<rules>") -> Document:
    """Without asking whether the rules can hold."""
    source = Source(text, name)
    with source.collecting() as problems:
        return read_document(source, problems)


def document_of(rules: Rules | str | None) -> Document:
    if rules is None or isinstance(rules, str):
        return compile(rules or "").document
    if not isinstance(rules, Rules):
        raise CdgmcError("`rules` is rule text, or the result of cdgmc.compile or compile_file")
    return rules.document


def compile(text: str, *, order: Sequence[str] | None = None) -> Rules:
    """Compile rule text. `order` replaces its `order` declaration."""
    if not isinstance(text, str):
        raise CdgmcError(f"compile takes text, not {type(text).__name__}; see compile_file")
    return Rules(Source(text), order)


def compile_file(path: StrPath, *, order: Sequence[str] | None = None) -> Rules:
    """Compile a UTF-8 rule file. `order` replaces its `order` declaration."""
    try:
        with Path(path).open(encoding="utf-8") as file:
            text = file.read(MAX_CHARACTERS + 2)
    except OSError as error:
        raise CdgmcError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CdgmcError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    rules = Rules(Source(text, str(path)), order)
    if not rules.order:
        warnings.warn(f"{path} holds no rule on any column", CdgmcWarning, stacklevel=2)
    return rules
