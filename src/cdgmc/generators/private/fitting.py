"""What a private fit does before its training."""

from collections.abc import Mapping

import numpy as np

from cdgmc.errors import CdgmcError
from cdgmc.generators.encoder import Encoder, Rows
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.private.budget import Budget
from cdgmc.generators.private.descent import PrivateDescent
from cdgmc.generators.private.description import describe
from cdgmc.grammar.document import MINED, Document
from cdgmc.runtime.fields import PRESENT
from cdgmc.runtime.tables.base import Table


class PrivateFit:
    """`fields`, `made_up` and `budget` may be shown to anyone."""

    def __init__(
        self,
        table: Table,
        document: Document,
        column_types: Mapping[str, str],
        epsilon: float | None,
        delta: float | None,
    ) -> None:
        if MINED in document.source.text:
            raise CdgmcError(
                "these rules were mined from the data, and a private model would publish them with "
                "their counts; keep those that you knew beforehand, and delete the comments"
            )
        # One stray cell in a sheet would add a nameless column.
        while table.header and not table.header[-1]:
            table.header = table.header[:-1]
        rows = sum(chunk.rows for chunk in table.chunks())
        self.budget = Budget(epsilon, delta, rows, len(table.header))
        self.fields, self.made_up, self._real = describe(table, document, column_types, self.budget)

    def clean(self, rules: Enforcement, choice: str | None) -> None:
        """Row by row and in silence: how many rows break a rule is private too."""
        is_dropping = choice == "drop"
        lost = rules.check(self._real).failing_rows() if is_dropping else rules.repair(self._real)
        self._real = self._real.take(np.setdiff1d(np.arange(self._real.rows), lost))

    def descent(self, encoder: Encoder, clip: float, device: str) -> PrivateDescent:
        for values, made_up, states in zip(self._real.values, *self.made_up, strict=True):
            if len(
                known := made_up[states == PRESENT]
            ):  # a repair may have left the encoder's range
                values.clip(known.min(), known.max(), out=values)
        real = Rows(*(each.to(device) for each in encoder.encode(self._real, None)))
        return PrivateDescent(real, self.budget, clip)
