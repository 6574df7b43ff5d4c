"""Draw rows in parts that each have their own seed, so that any process can make any part."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch

from cdgmc.errors import CdgmcError, CdgmcWarning
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.generators.encoding.feasible import clauses_by_column
from cdgmc.generators.encoding.simplifying import as_points, as_stored, restore
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.training.network import ColumnwiseNetwork, Guide, Network
from cdgmc.grammar.document import Document
from cdgmc.grammar.source import RuleError
from cdgmc.runtime.jobs import repairer_for
from cdgmc.tables.fields import PRESENT, Field, Values
from cdgmc.tables.restoring import RowWriter

ROWS_A_PART = 2**15
_TRIAL_ROWS = 10_000
_RAREST_SHARE = 0.01  # a condition that fewer rows meet is reached by steering or moving rows
_THINNEST_SHARE = 0.001
_EFFECTIVE_ROWS_A_PICK = 4  # picks are without replacement, which is fair only if they are few
_CANDIDATES = 20  # drawn for each row that is to be moved
_MOST_FRUITLESS_DRAWS = 20


class Sampler:
    def __init__(
        self,
        network: Network,
        encoder: Encoder,
        documents: Sequence[Document],
        order: Sequence[str],
        where: Document | None,
        seed: int,
    ) -> None:
        self._network, self.encoder, self._seed = network, encoder, seed
        self._learned, self._stored = as_points(encoder.fields), as_stored(encoder.fields)
        self.writer = RowWriter(self._stored, seed)
        self._rules = self._enforcing(documents, self._stored, order) if documents else None
        # Correcting local times first keeps them on their own grid, such as midnights.
        self._local_rules = None
        if documents and any(field.instants for field in encoder.fields):
            with suppress(RuleError):  # further rules may ask for a time between two midnights
                self._local_rules = self._enforcing(documents, self._learned, order)
        self._where: Enforcement | None = None
        self._moving: Enforcement | None = None  # the rules and the condition together
        self._guide: Guide | None = None
        self._share = 1.0  # of the drawn rows that are kept
        if where:
            self._prepare_for(where, [*documents, where], order)

    def _prepare_for(self, where: Document, every: list[Document], order: Sequence[str]) -> None:
        """Discard rows that miss the condition, or if too few meet it, steer or move rows."""
        self._where = Enforcement([where], self._stored)
        moving = self._enforcing(every, self._stored, order)  # refuses a contradiction
        self._share = self._rows(_TRIAL_ROWS, self._random(-1)).rows / _TRIAL_ROWS
        if self._share >= _RAREST_SHARE:
            return
        self._moving, self._share = moving, 1 / _CANDIDATES
        if not isinstance(self._network, ColumnwiseNetwork):
            message = (
                f"under {_RAREST_SHARE:.0%} of the model's rows meet the condition, so the "
                "nearest rows are moved to meet it; their other columns may not fit it well"
            )
            warnings.warn(message, CdgmcWarning, stacklevel=5)
            return
        drawn = self._network.column_order()
        in_turn = sorted(moving.positions, key=lambda name: drawn.index(moving.positions[name]))
        guided = Enforcement(every, self._learned, in_turn)
        present, presence = self._where.needed_columns(), self.encoder.presence_columns
        clauses = clauses_by_column(
            guided.plan(), guided.positions, self.encoder.codes, presence, present
        )
        self._guide = Guide(clauses, present | {presence[c] for c in present if c in presence})
        self._share = self._rows(_TRIAL_ROWS, self._random(-1)).rows / _TRIAL_ROWS
        if self._share < _THINNEST_SHARE:
            raise CdgmcError(
                "the model has too little support for the condition to sample it faithfully: "
                "rows like that were rare or absent in training; widen the condition, or fit "
                "with a lower --min-count if it asks for a label that was left out"
            )

    def parts(self, count: int) -> Iterator[tuple[Values, int]]:
        """Each part with the number of its first row. There is at least one."""
        for first in range(0, max(count, 1), ROWS_A_PART):
            yield self.part(first, count), first

    def part(self, first: int, total: int) -> Values:
        random, wanted = self._random(first // ROWS_A_PART), min(ROWS_A_PART, total - first)
        found: list[Values] = []
        fruitless, least = 0, 1
        if self._guide:
            least = _TRIAL_ROWS
        elif self._where:
            least = 100
        while wanted or not found:
            count = min(max(round(wanted / self._share), least), ROWS_A_PART)
            rows = self._rows(count, random)
            found.append(rows.take(slice(wanted)))
            wanted -= found[-1].rows
            fruitless = 0 if rows.rows else fruitless + 1
            if fruitless * self._share * count >= _MOST_FRUITLESS_DRAWS:
                raise CdgmcError(
                    "the model gives no row that can be made to meet the rules and the condition; "
                    "a column that the condition reads may always be missing"
                )
        return Values.joined(found)

    def _enforcing(
        self, documents: Sequence[Document], fields: Sequence[Field], order: Sequence[str]
    ) -> Enforcement:
        rules = Enforcement(documents, fields, order)
        repairer_for(rules.document, rules.columns)
        return rules

    def _random(self, part: int) -> torch.Generator:
        seed = np.random.SeedSequence([self._seed, part + 1]).generate_state(1, np.uint64)[0]
        device = next(self._network.generator.parameters()).device
        return torch.Generator(device).manual_seed(int(seed))

    @torch.no_grad()
    def _rows(self, count: int, random: torch.Generator) -> Values:
        """Of `count` drawn rows, those that are kept. They obey the rules and the condition."""
        weights = None
        try:
            if self._guide and isinstance(self._network, ColumnwiseNetwork):
                table, weights = self._network.draw_guided(self.encoder, count, random, self._guide)
            else:
                table = self._network.draw(self.encoder, count, random)
        except FloatingPointError:
            raise CdgmcError("the model gives NaN or infinity, so its training diverged") from None
        kept = np.ones(table.rows, bool)
        if self._local_rules:
            self._local_rules.repair(table)
        restore(self.encoder.fields, table)
        if self._rules:
            kept[self._rules.repair(table).rejected] = False
        before = table.values.copy() if self._moving else table.values
        if self._moving:
            kept[self._moving.repair(table).rejected] = False
        if not self._where:
            return table if kept.all() else table.take(kept)
        rows = self._where.true_in(table)
        rows = rows[kept[rows]]
        if weights is not None:
            rows = rows[_resample(weights[rows], random)]
        elif self._moving:
            ranges = np.array([[code.high - code.low or 1.0] for code in self.encoder.codes])
            distances = (np.abs(table.values - before) / ranges * (table.states == PRESENT)).sum(0)
            rows = rows[np.argsort(distances[rows], kind="stable")[: -(-count // _CANDIDATES)]]
        return table.take(np.sort(rows))


def _resample(log_weights: np.ndarray, random: torch.Generator) -> np.ndarray:
    """Distinct positions, each picked with a chance in proportion to its weight."""
    if not np.isfinite(log_weights).any():
        return np.empty(0, np.intp)
    weights = np.exp(log_weights - log_weights.max())
    count = weights.sum() ** 2 / np.square(weights).sum() / _EFFECTIVE_ROWS_A_PICK
    uniform = torch.rand(len(weights), generator=random, device=random.device).cpu().numpy()
    return np.flatnonzero(uniform < weights / weights.sum() * count)
