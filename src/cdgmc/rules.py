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

Frame = TypeVar("Frame")  # a pandas, polars or Dask DataFrame, or an Arrow Table


class Rules:
    """Rules that were read and do not contradict each other.

    `compile` and `compile_file` make them.

    Parameters
    ----------
    source : Source
        The text, and the name that messages show for it.
    order : sequence of str, optional
        In place of the `order` declaration.

    Attributes
    ----------
    text : str
        The rules as they were written.
    columns : list of str
        The default layout of a tensor.
    order : list of str
        The ruled columns, most trusted first. It does not depend on any table.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> rules = cdgmc.compile("high >= low")
    >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
    >>> rules.check(frame).violating_rows
    1
    >>> rules.repair(frame)["high"].tolist()
    [2, 5]
    """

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
        """Give the columns their types, as `check`, `repair` and the generators do from a table.

        Parameters
        ----------
        schema : mapping of str to str
            Types by column, such as "integer" or "decimal(2)". A declaration in the rules wins,
            and a column that they do not name is ignored.

        Returns
        -------
        BoundRules
            The rules with these types.

        Examples
        --------
        >>> import cdgmc
        >>> bound = cdgmc.compile("high >= low").bind({"low": "integer", "high": "decimal(2)"})
        >>> bound.types["high"].name, bound.order
        ('decimal(2)', ['low', 'high'])
        """
        document, types = self.document, open_types(self.document)
        schema = {str(name): str(kind) for name, kind in schema.items()}
        given = list(map(type_named, schema.values()))
        for name, position in match_header(types, list(schema), optional=types).items():
            column_type = given[position]
            if column_type.kind == "category":  # of its labels, only those in the rules are known
                column_type = column_type._replace(labels=types[name].labels, closed=False)
            if name not in document.types:
                types[name] = column_type
        return BoundRules(document, types, find_order=lambda: self.order, avoid_codes=True)

    def explain(self) -> str:
        """Describe what the compiler made of the rules.

        Returns
        -------
        str
            The order, each column's bounds, and the redundant rules.

        Examples
        --------
        >>> import cdgmc
        >>> print(cdgmc.compile("high >= low").explain().splitlines()[0])
        Order, most trusted first: low, high
        """
        return explain(self._open)

    def to_python(self) -> str:
        """Write the rules as a PyTorch module that needs only torch.

        Returns
        -------
        str
            Source code that defines `ConstraintLayer`.

        Examples
        --------
        >>> import cdgmc
        >>> "class ConstraintLayer" in cdgmc.compile("high >= low").to_python()
        True
        """
        return emit(self._for_tensors)

    def layer(self, columns: Sequence[str] | None = None) -> "torch.nn.Module":
        """Make a differentiable layer that corrects the rows of a tensor.

        Parameters
        ----------
        columns : sequence of str, optional
            What the last dimension holds. By default `Rules.columns`.

        Returns
        -------
        torch.nn.Module
            It has no parameters, and returns a valid row bit for bit.

        Examples
        --------
        >>> import cdgmc, torch
        >>> layer = cdgmc.compile("high >= low").layer(["low", "high"])
        >>> layer(torch.tensor([[5.0, 3.0]]))
        tensor([[5., 5.]])
        """
        from cdgmc.runtime.layer import FusedLayer

        return FusedLayer(self._for_tensors.plan, columns)

    def check(self, data: Any, **options: Unpack[ReadOptions]) -> "CheckReport":
        """Count the rows that break each rule.

        Parameters
        ----------
        data : DataFrame, Table or path
            A pandas, polars or Dask DataFrame, an Arrow Table, or the path of a file.
        **options
            `decimal`, `date_format`, `sheet` and `encoding`, for a table that leaves them unclear.

        Returns
        -------
        CheckReport
            Counts and row numbers, and no cell value.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
        >>> cdgmc.compile("high >= low").check(frame).failing_rows().tolist()
        [1]
        """
        if _is_dask(data):
            from cdgmc.runtime.distributed import Partitions

            return Partitions(self.document, data, Options(**options)).check()
        from cdgmc.runtime.jobs import Job
        from cdgmc.tables.opening import open_table

        with open_table(data, self.document, Options(**options)) as table:
            return Job(self.document, table).check()

    def repair(self, data: Frame, **options: Unpack[ReadOptions]) -> Frame:
        """Make every row valid, by the least change that the order allows.

        Parameters
        ----------
        data : DataFrame or Table
            A pandas, polars or Dask DataFrame, or an Arrow Table. It is not changed.
        **options
            `decimal`, `date_format`, `sheet` and `encoding`, for a table that leaves them unclear.

        Returns
        -------
        DataFrame or Table
            Of the same kind, with the same index, columns and dtypes.

        Raises
        ------
        RowError
            If a row cannot be repaired.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
        >>> cdgmc.compile("high >= low").repair(frame)
           low  high
        0    1     2
        1    5     5
        """
        if _is_dask(data):
            from cdgmc.runtime.distributed import Partitions

            return cast(Frame, Partitions(self.document, data, Options(**options)).repair())
        return cast(Frame, self.repair_with_report(data, **options).frame)

    def repair_with_report(
        self, data: Any, *, set_aside: bool = False, **options: Unpack[ReadOptions]
    ) -> "Repaired":
        """Repair a table, and tell what changed.

        Parameters
        ----------
        data : DataFrame or Table
            A pandas or polars DataFrame, or an Arrow Table.
        set_aside : bool, default=False
            Whether a row that cannot be repaired is left out, rather than an error.
        **options
            `decimal`, `date_format`, `sheet` and `encoding`, for a table that leaves them unclear.

        Returns
        -------
        Repaired
            The new `frame`, the `report`, and the `rejected` rows.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
        >>> cdgmc.compile("high >= low").repair_with_report(frame).report.cells_changed
        1
        """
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
        r"""Write a repaired copy of a file, a chunk at a time.

        Parameters
        ----------
        source : path
            A CSV, TSV, Parquet or xlsx file, or a folder of Parquet parts.
        target : path
            The file to write. Its ending gives its format.
        rejects : path, optional
            A file for the rows that cannot be repaired. Without it, such a row is an error.
        **options
            `decimal`, `date_format`, `sheet` and `encoding`, for a table that leaves them unclear.

        Returns
        -------
        RepairReport
            What changed.

        Examples
        --------
        >>> import cdgmc, pathlib, tempfile
        >>> folder = tempfile.TemporaryDirectory()
        >>> source, target = (pathlib.Path(folder.name, name) for name in ("in.csv", "out.csv"))
        >>> _ = source.write_text("low,high\n5,3\n")
        >>> cdgmc.compile("high >= low").repair_file(source, target).rows_changed
        1
        >>> target.read_text().split()
        ['low,high', '5,5']
        >>> folder.cleanup()
        """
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
    """Read rules from text.

    Parameters
    ----------
    text : str
        One rule or declaration a line; see docs/language.md.
    order : sequence of str, optional
        The columns to trust most, in place of the `order` declaration.

    Returns
    -------
    Rules
        Ready to check and repair tables, or to give a layer.

    Raises
    ------
    RuleError
        With all of the mistakes and contradictions in the rules.

    Examples
    --------
    >>> import cdgmc
    >>> cdgmc.compile("total == fee + base", order=["total"]).order
    ['total', 'base', 'fee']
    """
    if not isinstance(text, str):
        raise CdgmcError(f"compile takes text, not {type(text).__name__}; see compile_file")
    return _satisfiable(Rules(Source(text), order))


def compile_file(path: StrPath, *, order: Sequence[str] | None = None) -> Rules:
    """Read rules from a file.

    Parameters
    ----------
    path : path
        A UTF-8 file; see docs/language.md.
    order : sequence of str, optional
        The columns to trust most, in place of the `order` declaration.

    Returns
    -------
    Rules
        Ready to check and repair tables, or to give a layer.

    Raises
    ------
    RuleError
        With all of the mistakes and contradictions in the rules.

    Examples
    --------
    >>> import cdgmc, pathlib, tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> path = pathlib.Path(folder.name, "rules.cdg")
    >>> _ = path.write_text("high >= low")
    >>> cdgmc.compile_file(path)
    <Rules: 1 rules on 2 columns>
    >>> folder.cleanup()
    """
    return _satisfiable(read_rules(path, order))


def contradictions_in(rules: Rules) -> list[Problem]:
    return [found for found in rules._open.obstacles if found.kind is RulesContradict]


def _satisfiable(rules: Rules) -> Rules:
    with rules.document.collecting() as problems:
        problems += contradictions_in(rules)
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
