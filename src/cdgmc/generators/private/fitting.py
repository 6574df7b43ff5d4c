"""What a private fit does before its training."""

from collections.abc import Mapping

import numpy as np

from cdgmc.errors import CdgmcError, DataError
from cdgmc.generators.encoding.encoder import Encoder, Rows
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.private import secret
from cdgmc.generators.private.budget import PrivacyBudget
from cdgmc.generators.private.cells import raw_column, refuse_invalid_format
from cdgmc.generators.private.descent import PrivateDescent
from cdgmc.generators.private.description import describe
from cdgmc.grammar.document import MINED, Document
from cdgmc.tables.fields import PRESENT
from cdgmc.tables.formats.base import Table
from cdgmc.tables.formats.memory import in_memory


class PrivateFit:
    """`fields`, `made_up` and `budget` may be shown to anyone.

    NumPy's warnings are off wherever real rows are computed with, as one row can cause them.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        table: Table,
        document: Document,
        column_types: Mapping[str, str],
        epsilon: float | None,
        delta: float | None,
    ) -> None:
        if MINED in document.text:
            raise CdgmcError(
                "these rules were mined from the data, and a private model would publish them with "
                "their counts; keep those that you knew beforehand, and delete the comments"
            )
        # One stray cell in a sheet would add a nameless column.
        while table.header and not table.header[-1]:
            table.header = table.header[:-1]
        if not table.header:
            raise DataError("the table needs at least one column with a name")
        if table.date_format:
            refuse_invalid_format(table.date_format)
        whole = in_memory(table)
        columns = [raw_column(whole, position) for position in range(len(table.header))]
        self.budget = PrivacyBudget(epsilon, delta, whole.rows, table.overlong_rows, len(columns))
        if self.budget.most_rows_are_overlong:
            raise DataError(
                "most rows have more cells than the first, which a private fit takes for the "
                "header; remove any title above the header, and give every column a name"
            )
        self.fields, self.made_up, self._real = describe(
            table, columns, document, column_types, self.budget
        )

    @np.errstate(all="ignore")
    def clean(self, rules: Enforcement, choice: str | None) -> None:
        """Row by row and in silence: how many rows break a rule is private too."""
        repairs = rules.repair(self._real, each_row_alone=True)
        is_kept = np.ones(self._real.rows, bool)
        is_kept[repairs.rejected] = False
        for rows, _ in repairs.cells.values() if choice == "drop" else ():
            is_kept[rows] = False
        self._real = self._real.take(is_kept)

    @np.errstate(all="ignore")
    def descent(self, encoder: Encoder, clip: float, device: str) -> PrivateDescent:
        for values, made_up, states in zip(self._real.values, *self.made_up, strict=True):
            known = made_up[states == PRESENT]
            if len(known):  # a repair may have left the encoder's range
                values.clip(known.min(), known.max(), out=values)
        encoded = encoder.encode(self._real, secret.Exponentials())  # type: ignore[arg-type]
        real = Rows(*(part.to(device) for part in encoded))
        return PrivateDescent(real, self.budget, clip)
