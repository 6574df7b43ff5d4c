"""Compiled rules: the object that users hold."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from cdgmc.compiler.bound import BoundRules
from cdgmc.compiler.types import open_types, tensor_types, type_named
from cdgmc.errors import CdgmcError, CdgmcWarning
from cdgmc.files import StrPath
from cdgmc.grammar.document import Document, read_document
from cdgmc.grammar.parser import MAX_CHARACTERS
from cdgmc.grammar.source import Problem, RulesContradict, Source, collecting
from cdgmc.grammar.tree import Duration, Label, Moment
from cdgmc.plan.steps import Plan
from cdgmc.tables.header import match_header
from cdgmc.tables.options import Options, ReadOptions
from cdgmc.targets.explain import explain
from cdgmc.targets.pytorch import emit

if TYPE_CHECKING:
    import torch

    from cdgmc.runtime.frames import Repaired
    from cdgmc.runtime.reports import CheckReport, RepairReport
    from cdgmc.tables.options import Options

Frame = TypeVar("Frame")  # a pandas or Dask DataFrame


class Rules:
    """A set of rules that can all hold. Make one with `compile` or `compile_file`."""

    def __init__(self, source: Source, order: Sequence[str] | None = None) -> None:
        self._arguments = source, order
        mistakes: list[Problem] = []
        with collecting(source.name):
            self.document = read_document(source, mistakes)
            if order is not None and not mistakes:
                self.document.reorder(order)
        self._open = BoundRules(self.document, open_types(self.document), mistakes=mistakes)

    @property
    def text(self) -> str:
        return self.document.text

    @property
    def columns(self) -> list[str]:
        """The default layout of a tensor."""
        return list(self.document.layout)

    @property
    def order(self) -> list[str]:
        """The ruled columns, most trusted first."""
        return self._open.order

    @property
    def plan(self) -> Plan:
        return self._open.plan

    def bind(self, schema: Mapping[str, str]) -> BoundRules:
        document, types = self.document, open_types(self.document)
        positions = match_header(types, list(schema), optional=types)
        for name, position in positions.items():
            given = type_named(list(schema.values())[position])
            if name not in document.types:
                types[name] = (
                    given._replace(labels=types[name].labels, closed=False)
                    if given.kind == "category"
                    else given
                )
        return BoundRules(document, types, find_order=lambda: self.order, avoid_codes=True)

    def contradictions(self) -> list[Problem]:
        return [found for found in self._open.obstacles if found.kind is RulesContradict]

    def explain(self) -> str:
        """The order, each column's bounds, and the redundant rules."""
        return explain(self._open)

    def to_python(self) -> str:
        """The source of a standalone module that defines `ConstraintLayer`."""
        return emit(self._for_tensors)

    def layer(self, columns: Sequence[str] | None = None) -> "torch.nn.Module":
        """A differentiable layer for tensors whose last dimension holds `columns`."""
        from cdgmc.runtime.layer import FusedLayer

        return FusedLayer(self._for_tensors.plan, columns)

    def check(self, data: Any, **options: Unpack[ReadOptions]) -> "CheckReport":
        """Count the violations in a pandas or Dask DataFrame, or in the file at a path."""
        if _is_dask(data):
            from cdgmc.runtime.distributed import Partitions

            return Partitions(self.document, data, Options(**options)).check()
        from cdgmc.runtime.jobs import Job
        from cdgmc.tables.opening import open_table

        with open_table(data, self.document, Options(**options)) as table:
            return Job(self.document, table).check()

    def repair(self, data: Frame, **options: Unpack[ReadOptions]) -> Frame:
        """A new frame with the same index, columns and dtypes, in which every row is valid."""
        if _is_dask(data):
            from cdgmc.runtime.distributed import Partitions

            return cast(Frame, Partitions(self.document, data, Options(**options)).repair())
        return cast(Frame, self.repair_with_report(data, **options).frame)

    def repair_with_report(
        self, data: Any, *, set_aside: bool = False, **options: Unpack[ReadOptions]
    ) -> "Repaired":
        """The repaired frame, what changed, and with `set_aside` the rows beyond repair."""
        from cdgmc.runtime.frames import repair_frame
        from cdgmc.tables.opening import memory_table

        return repair_frame(self.document, memory_table(data, Options(**options)), set_aside)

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

        return repair_file(self.document, source, target, rejects, Options(**options))

    @cached_property
    def _for_tensors(self) -> BoundRules:
        document = self.document
        if document.missing_codes:
            warnings.warn(
                "`missing` codes apply to tables only: a layer treats them as numbers",
                CdgmcWarning,
                stacklevel=4,
            )
        types = tensor_types(document)
        # Only these can make an undeclared column anything but a real number.
        nodes = (node for rule in document.rules for node in rule.walk())
        has_literals = any(isinstance(node, Label | Moment | Duration) for node in nodes)
        if not has_literals and all(column.kind == "number" for column in types.values()):
            return self._open
        return BoundRules(document, types, find_order=lambda: self.order)

    def __reduce__(self) -> tuple[type["Rules"], tuple[Source, Sequence[str] | None]]:
        return Rules, self._arguments

    def __repr__(self) -> str:
        rules, columns = self.document.rules, self.document.ruled_columns
        return f"<Rules: {len(rules)} rules on {len(columns)} columns>"


def _is_dask(data: object) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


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
    return _satisfiable(Rules(Source(text), order))


def compile_file(path: StrPath, *, order: Sequence[str] | None = None) -> Rules:
    """Compile a UTF-8 rule file. `order` replaces its `order` declaration."""
    return _satisfiable(read_rules(path, order))


def _satisfiable(rules: Rules) -> Rules:
    with rules.document.collecting() as problems:
        problems += rules.contradictions()
    return rules


def read_rules(path: StrPath, order: Sequence[str] | None = None) -> Rules:
    """Also rules that contradict each other, as rows can be checked against them."""
    try:
        with Path(path).open(encoding="utf-8") as file:
            text = file.read(MAX_CHARACTERS + 2)
    except OSError as error:
        raise CdgmcError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CdgmcError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    rules = Rules(Source(text, str(path)), order)
    if not rules.document.ruled_columns:
        warnings.warn(f"{path} holds no rule on any column", CdgmcWarning, stacklevel=3)
    return rules
