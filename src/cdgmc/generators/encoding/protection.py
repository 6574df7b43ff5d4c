"""Take out of a table what only a few rows have, before any model sees it.

Labels go here. Numbers keep their rows' rules, so their extremes are cut off where a model stores
a range: see `round_numbers.py`.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import ColumnType
from cdgmc.errors import CdgmcWarning, DataError
from cdgmc.generators.encoding.codes import MOST_LEVELS
from cdgmc.generators.encoding.round_numbers import safe_range
from cdgmc.grammar.document import Document
from cdgmc.tables.columns.base import is_text
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.fields import FEWEST_ROWS, MISSING, PRESENT, Field, Values
from cdgmc.tables.header import locate
from cdgmc.tables.identity.contacts import mentions_contact
from cdgmc.tables.identity.marking import as_identifier
from cdgmc.tables.styles import Styles

MOST_LABELS = 1000  # of one column; a network has an output for each
_MOST_OUTCOMES = 6  # a column with at most this many values holds outcomes, such as "died"
_LARGEST_NUMBER = 1e300  # beyond it, the distance between two values can overflow
_ADVICE = "--min-count (`min_count=`) sets this threshold"


class LeftOut(NamedTuple):
    """What one column lost."""

    column: str
    kind: str  # labels or values
    lost: int
    kept: int
    share: float  # of the table's rows
    fate: str  # of those rows

    @property
    def is_outcome(self) -> bool:
        return self.kept > 0 and self.lost + self.kept <= _MOST_OUTCOMES

    def __str__(self) -> str:
        amount = f"{self.lost:,} of {self.lost + self.kept:,} {self.kind}"
        return f"{self.column!r}: {amount}, in {100 * self.share:.3g}% of rows; {self.fate}"


def default_min_count(rows: int) -> int:
    """A larger table can spare more of its rare values."""
    return int(np.clip(rows // 1000, FEWEST_ROWS, 2 * FEWEST_ROWS))


def protect(
    fields: Sequence[Field], table: Values, document: Document, min_count: int, seed: int
) -> list[Field]:
    """Change `table` in place, warn of what it lost, and return its new fields."""
    if table.rows < min_count:
        raise DataError(
            f"the table has {table.rows} rows, but a model keeps only what {min_count} rows share; "
            + _ADVICE
        )
    header = [str(field.name) for field in fields]
    ruled = {position: name for name, position in locate(document, header).items()}
    random = np.random.default_rng(seed)
    protected, losses = [], []
    for position, (field, values, states) in enumerate(zip(fields, *table, strict=True)):
        column = _Column(field, values, states, min_count)
        name = ruled.get(position)
        if field.identifier is None and field.is_category:
            column.forget_labels(set(document.public_labels(name or "")), name is not None, random)
        elif field.identifier is None:
            column.forget_rare_offset(
                None if field.styles is None else Styles(field, fields, table)
            )
            column.forget_numbers()
        protected.append(column.field)
        losses += column.losses
    _warn(losses, min_count)
    return protected


class _Column:
    def __init__(
        self, field: Field, values: np.ndarray, states: np.ndarray, min_count: int
    ) -> None:
        self.field, self._values, self._states, self._min_count = field, values, states, min_count
        self._present = states == PRESENT
        levels, counts = np.unique(values[self._present], return_counts=True)
        is_common = counts >= min_count
        if field.is_category and not field.identifier:
            for level in np.flatnonzero(is_common):  # a phone number in one note, however common
                is_common[level] = not mentions_contact(
                    field.column.type.labels[int(levels[level])]
                )
            is_common[np.argsort(-counts, kind="stable")[MOST_LABELS:]] = False
        self._levels, self._common = levels, levels[is_common]
        self._is_rare = self._present & ~np.isin(values, self._common)
        self.losses: list[LeftOut] = []

    def forget_labels(self, public: set[str], is_ruled: bool, random: np.random.Generator) -> None:
        """`public` labels stand in the rules. They stay known, but are not learned either."""
        rare, donors = self._is_rare, self._values[self._present & ~self._is_rare]
        self._forget_categories(public)
        may_be_fresh = is_text(self.field.template) and not (is_ruled or self.field.is_hidden)
        if (
            may_be_fresh
            and not len(donors)
            and self._present.all()
            and self.field.objects == "string"
        ):
            self._note("the column gets fresh unique values")
            self.field = as_identifier(self.field, donors)
            return
        # Lending labels to most of the rows would pile them on a few.
        if rare.sum() > len(donors) and (self._can_be_blank() or not len(donors)):
            self._blank(rare)
        elif rare.any():
            self._values[rare] = random.choice(donors, rare.sum())
            self._note("they got the labels of other rows")
        labels = self.field.column.type.labels
        is_kept = np.array([label in public for label in labels], bool)
        is_kept[self._common.astype(int)] = True
        codes = self._values[self._states == PRESENT].astype(int)
        self._values[self._states == PRESENT] = (np.cumsum(is_kept) - 1)[codes]
        self._keep_labels(tuple(compress(labels, is_kept)))

    def forget_numbers(self) -> None:
        """Blank a nearly empty column, and snap a flag's rare values. `Marginal` hides the rest."""
        self._forget_categories(set())
        rare, common = self._is_rare, self._common
        if np.abs(self._levels).max(initial=0) > _LARGEST_NUMBER:
            raise DataError(
                f"column {self.field.name!r} has a number beyond ±{_LARGEST_NUMBER:.0e}, which a "
                "model cannot learn; rescale it, or declare the number as a `missing` code"
            )
        if not rare.any():
            return
        low, high = safe_range(np.sort(self._values[self._present]), self._min_count, False)
        is_coded = len(self._levels) <= MOST_LEVELS and rare.sum() < self._min_count
        if self._present.sum() < self._min_count:
            self._blank(rare)
        elif len(common) and (is_coded or low == high):
            nearest = np.searchsorted(common[:-1] / 2 + common[1:] / 2, self._values[rare])
            self._values[rare] = common[nearest]
            self._note("they got the nearest common value")

    def _can_be_blank(self) -> bool:
        has_gaps = not self._present.all()
        dtype = self.field.dtype or ""
        dtype_has_no_blank = dtype.startswith(("int", "uint")) or dtype == "bool"
        return has_gaps or not dtype_has_no_blank

    def _blank(self, rows: np.ndarray) -> None:
        if not self._can_be_blank():
            raise DataError(
                f"no label in column {self.field.name!r} is shared by {self._min_count} rows, and "
                f"its dtype has no blank; drop it or give it another type. {_ADVICE}"
            )
        gaps = self._states[~self._present]
        self._states[rows] = np.bincount(gaps).argmax() if len(gaps) else MISSING
        self._note("they are blank" if len(self._common) else "the column is always blank")

    def forget_rare_offset(self, styles: Styles | None) -> None:
        """In text it comes from the cells, and not from the column's type."""
        column_type, template = self.field.column.type, self.field.template
        sharing = self._present if styles is None else self._present & (styles.chosen == 0)
        if column_type.zone and is_text(template) and sharing.sum() < self._min_count:
            # It becomes +00:00 or +0000: `\1` is the colon, if there is one.
            template = pc.replace_substring_regex(template, r"[-+]\d\d(:?)(\d\d)?$", r"+00\100")
            self.field = replace(
                self.field.with_type(column_type._replace(zone=UTC)), template=template
            )

    def _keep_labels(self, labels: tuple[str, ...]) -> None:
        column, template = self.field.column, self.field.template
        # The template shows the commonest label, which goes too if it has a phone number in it.
        shows_lost_label = template[0].as_py() in set(column.type.labels).difference(labels)
        if shows_lost_label or not len(self._common):
            template = pa.array(labels[:1] or [None], pa.string()).cast(template.type)
        kept_type = column.type._replace(labels=labels) if labels else ColumnType("unknown")
        spellings = self.field.spellings or {}
        spellings = {label: text for label, text in spellings.items() if label in labels}
        column = column._replace(type=kept_type)
        self.field = replace(
            self.field, column=column, template=template, spellings=spellings or None
        )

    def _forget_categories(self, public: set[str]) -> None:
        """A pandas Categorical lists its values once more, in its dtype."""
        if not (self.field.categories and self.field.categories[0]):
            return
        (known, is_ordered), column = self.field.categories, self.field.column
        cells = pa.array(known).cast(self.field.template.type)
        values = read_cells(cells, column.reading, 0).floats(column)
        codes = [code for code, label in enumerate(column.type.labels) if label in public]
        is_kept = np.isin(values, [*self._common, *codes]) | np.isnan(values)
        self.field = replace(self.field, categories=(list(compress(known, is_kept)), is_ordered))

    def _note(self, fate: str) -> None:
        kind, kept = "labels" if self.field.is_category else "values", len(self._common)
        share = float(self._is_rare.mean())
        self.losses.append(
            LeftOut(str(self.field.name), kind, len(self._levels) - kept, kept, share, fate)
        )


def _warn(losses: Sequence[LeftOut], min_count: int) -> None:
    # A column that is left with one value comes first, since nothing can be learned about it.
    outcomes = sorted((loss for loss in losses if loss.is_outcome), key=lambda loss: loss.kept)
    others = sorted((loss for loss in losses if not loss.is_outcome), key=lambda loss: -loss.share)
    if outcomes:
        names = ", ".join(repr(loss.column) for loss in outcomes)
        first = f"an outcome vanishes from {names}, as fewer than {min_count} rows have it"
    else:
        first = f"left out what fewer than {min_count} rows share"
    if losses:
        lines = [f"{first}; {_ADVICE}", *(f"  {loss}" for loss in [*outcomes, *others])]
        warnings.warn("\n".join(lines), CdgmcWarning, stacklevel=4)
