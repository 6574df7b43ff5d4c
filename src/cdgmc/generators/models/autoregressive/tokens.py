"""A column as one choice among tokens: bins of its values, its bounds, and ways to be missing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from cdgmc.generators.encoding.feasible import ROUNDING, Clauses, Feasible, feasible
from cdgmc.generators.encoding.marginal import ROWS_A_BIN, Marginal
from cdgmc.generators.models.autoregressive.fine_structure import FineStructure
from cdgmc.tables.fields import PRESENT, Field

_MOST_BINS, _PRIVATE_BINS = 64, 20
_ROWS_FOR_FREEDOM = 150_000
_WORTH_AN_ANCHOR = 0.05  # nats a row
_POINT = 1e-9  # of a real column's range: how wide a single value counts in a condition


@dataclass
class Tokens:
    """The tokens are the bins, then one for each of `sides`, then one for each of `gaps`."""

    column: int
    clauses: Clauses
    on_grid: bool
    is_label: bool
    anchor: int  # 1 or -1 if the bins hold the distance from the lower or upper bound, else 0
    sides: list[int]  # the bounds, as 1 and -1, that rows lie on; 0 is for when they meet
    gaps: list[int]  # the states other than PRESENT that occur
    shares: list[float]  # of the tokens
    least_freedom: float  # of a bin's own weights: the more rows, the more they can learn
    binned: Marginal
    plain: Marginal  # of the values themselves
    textures: list[FineStructure]  # of those two
    # The extra column, drawn earlier, that says whether this one is missing. Without one, tight
    # rules would make its gaps more likely than its values.
    presence: int | None = None

    @classmethod
    def learn(
        cls,
        column: int,
        field: Field | None,
        steps: np.ndarray,
        states: np.ndarray,
        clauses: Clauses,
        min_count: int,
        made_up: bool,
    ) -> "Tokens":
        """`field` is None for a column that only says whether another one is missing."""
        present = states == PRESENT
        is_label = field is None or field.is_category or field.identifier is not None
        on_grid = field is None or bool(field.column.format.scale)
        values = steps[column, present]
        bins = int(np.clip(len(values) // ROWS_A_BIN, 8, _PRIVATE_BINS if made_up else _MOST_BINS))
        texture = FineStructure()
        if is_label:
            plain = Marginal.of_labels(values)
        else:
            plain = Marginal.learn(values, on_grid, bins, min_count)
            texture = texture if made_up else FineStructure.learn(values, plain, on_grid, min_count)
        tokens = cls(
            column=column,
            clauses=clauses,
            on_grid=on_grid,
            is_label=is_label,
            anchor=0,
            sides=[],
            gaps=[],
            shares=[],
            least_freedom=0.0 if made_up else min(len(values) / _ROWS_FOR_FREEDOM, 0.3),
            binned=plain,
            plain=plain,
            textures=[texture, texture],
        )
        allowed = tokens.feasible(steps)
        if not (is_label or made_up):
            bounds = Feasible(allowed.low[present], allowed.high[present], [])
            tokens._learn_bounds(values, bounds, bins, min_count)
        tokens.gaps = [state for state in np.unique(states).tolist() if state != PRESENT]
        chosen = tokens.encode(steps, states, allowed)[0]
        tokens.shares = (np.bincount(chosen, minlength=tokens.count) / len(chosen)).tolist()
        return tokens

    def _learn_bounds(
        self, values: np.ndarray, allowed: Feasible, bins: int, min_count: int
    ) -> None:
        """Choose the anchor and the sides. Rows that had no choice tell nothing about either."""
        varying = [side for side in (1, -1) if (allowed.edge(side) != allowed.edge(side)[:1]).any()]
        if not varying:
            return
        self.sides = [0] if (allowed.low == allowed.high).any() else []
        # The most extreme rows lie beyond the range, which is among the bounds.
        on_a_bound = _is_at(values, allowed.low) | _is_at(values, allowed.high)
        is_free = (allowed.low < allowed.high) & (allowed.contains(values) | on_a_bound)
        if is_free.sum() < min_count:
            return
        values, free = values[is_free], Feasible(allowed.low[is_free], allowed.high[is_free], [])

        def cost(anchor: int) -> float:
            self.anchor = anchor
            coded = self._coded(values, free)
            marginal = Marginal.learn(coded, self.on_grid, bins, min_count)
            start, end = self._span(marginal, free.low, free.high, free)
            finest = 1.0 if self.on_grid else 1e-6 * self.plain.extent or 1.0
            surprise = marginal.surprise(coded, finest) + np.log((end - start).clip(min=1e-4))
            return float(surprise.mean()) + (_WORTH_AN_ANCHOR if anchor else 0.0)

        if anchors := [side for side in varying if np.isfinite(free.edge(side)).all()]:
            self.anchor = min([0, *anchors], key=cost)
        inner = np.ones(len(values), bool)
        for side in varying:
            if side == self.anchor:
                continue
            on_it = inner & _is_at(values, free.edge(side))
            if on_it.sum() >= min_count:
                self.sides.append(side)
                inner &= ~on_it
        if inner.sum() < min_count:
            self.anchor = 0
        elif self.anchor or self.sides:
            coded = self._coded(values, free)[inner]
            self.binned = Marginal.learn(coded, self.on_grid, bins, min_count)
            self.textures[0] = FineStructure.learn(coded, self.binned, self.on_grid, min_count)

    @property
    def bins(self) -> int:
        return len(self.binned.cuts) - 1

    @property
    def count(self) -> int:
        return self.bins + len(self.sides) + len(self.gaps)

    @property
    def span_width(self) -> int:
        """How many numbers `spans` gives a row; 0 for a column that no rule limits."""
        holes = 0
        for clause in self.clauses:
            terms = (term for atom in clause["atoms"] for term in atom[0])
            if len({weight > 0 for column, weight in terms if column == self.column}) == 2:
                holes += 1  # it has both a lower and an upper bound, of which one must hold
        is_limited = self.clauses or self.presence is not None
        return 2 + 2 * holes + len(self.sides) + len(self.gaps) if is_limited else 0

    def feasible(self, steps: np.ndarray, further: Clauses | None = None) -> Feasible:
        return feasible(self.clauses + (further or []), self.column, steps, self.on_grid)

    def has_no_value(self, allowed: Feasible) -> np.ndarray:
        """The rows whose bounds cross by more than a rounding."""
        rounding = 0.0 if self.on_grid else _POINT * self.plain.extent
        return np.asarray(allowed.low > allowed.high + rounding)

    def encode(
        self, steps: np.ndarray, states: np.ndarray, allowed: Feasible
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's token, the normal score of its value, and the log score of what is binned."""
        present = states == PRESENT
        values = np.where(present, steps[self.column], 0.0)
        coded = self._coded(values, allowed)
        ranks = self.binned.rank(coded)
        chosen = self.binned.bin_of(ranks)
        for number, side in reversed(list(enumerate(self.sides, self.bins))):
            on_it = _is_at(values, allowed.edge(side)) if side else allowed.low == allowed.high
            chosen[on_it] = number
        for number, state in enumerate(self.gaps, self.bins + len(self.sides)):
            chosen[states == state] = number
        plain_ranks = ranks if self.binned is self.plain else self.plain.rank(values)
        scores = ndtri(plain_ranks.clip(5e-4, 1 - 5e-4)), self.binned.log_score(coded)
        return chosen, np.where(present, scores, 0)

    def spans(
        self, allowed: Feasible, base: Feasible, states: np.ndarray, widen: bool = False
    ) -> np.ndarray:
        """For each row: the allowed ranks, the holes' ranks, and the open sides and gaps.

        `base` is what the model's own rules allow. `allowed` may be less, under a condition.
        `states` is (columns, rows), and known for the earlier columns.
        """
        reach = _POINT * self.plain.extent if widen and not self.on_grid else 0.0
        low, high = allowed.low - reach, allowed.high + reach
        inner = {1: low, -1: high}
        for side in self.sides:
            if side and self.on_grid:  # the bound has its own token, so the bins end a step inside
                inner[side] = side * np.maximum(side * inner[side], side * base.edge(side) + 1)
        parts = list(self._span(self.binned, inner[1], inner[-1], base))
        for bottom, top in allowed.holes:
            if self.on_grid:
                inside = 1.0
            else:
                inside = np.spacing(np.abs(np.nan_to_num([bottom, top])).max(0))
            parts += self._span(self.binned, bottom + inside, top - inside, base)
        widened, is_forced = allowed._replace(low=low, high=high), base.low == base.high
        if 0 in self.sides:
            parts[1] = np.where(is_forced, parts[0], parts[1])
        for side in self.sides:
            is_open = np.where(is_forced, side == self.sides[0], bool(side))
            parts.append(widened.contains(base.edge(side)) & is_open)
        spans = np.stack([*parts, *np.ones((len(self.gaps), len(low)))], 1)
        if self.presence is not None:
            state = states[self.presence]
            spans[state != PRESENT] = 0
            spans[:, len(parts) :] = state[:, None] == self.gaps
        return spans

    def decode(
        self,
        chosen: np.ndarray,
        spans: np.ndarray,
        allowed: Feasible,
        base: Feasible,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values and states for these tokens."""
        cuts, bins = self.binned.cuts, chosen.clip(max=self.bins - 1)
        start = np.maximum(cuts[bins], spans[:, 0])
        end = np.maximum(start, np.minimum(cuts[bins + 1], spans[:, 1]))
        values, again = np.zeros(len(chosen)), np.ones(len(chosen), bool)
        for _ in range(8 if allowed.holes else 1):
            coded = self.binned.value_at(start + (end - start) * random.random(len(chosen)))
            coded = self.textures[0].applied(coded, self.binned, self.on_grid)
            coded = np.rint(coded) if self.on_grid else coded
            drawn = self._origin(base) + (self.anchor or 1) * coded
            drawn = np.minimum(np.maximum(drawn, allowed.low), allowed.high)
            values = np.where(again, drawn, values)
            again = ~allowed.contains(values)
            if not again.any():
                break
        if self.anchor:  # a likely distance can still end on a Sunday
            near = self.textures[1].nearest(values, self.plain, self.on_grid)
            near = np.rint(near) if self.on_grid else near
            may_move = allowed.contains(near) & (values != base.edge(self.anchor))
            values = np.where(may_move, near, values)
        for number, side in enumerate(self.sides, self.bins):
            values = np.where(chosen == number, base.edge(side), values)
        states = np.take([PRESENT] * (self.bins + len(self.sides)) + self.gaps, chosen)
        values = np.nan_to_num(values, posinf=0, neginf=0)
        return np.where(states == PRESENT, values, np.nan), states

    def _origin(self, base: Feasible) -> np.ndarray | float:
        if not self.anchor:
            return 0.0
        bound = base.edge(self.anchor)
        return np.where(np.isfinite(bound), bound, self.plain.value_at(np.array([0.5])).round())

    def _coded(self, values: np.ndarray, base: Feasible) -> np.ndarray:
        if not self.anchor:
            return values
        origin = self._origin(base)
        return np.where(_is_at(values, origin), 0.0, self.anchor * (values - origin))

    def _span(
        self, marginal: Marginal, low: np.ndarray, high: np.ndarray, base: Feasible
    ) -> tuple[np.ndarray, np.ndarray]:
        first, last = self._coded(low, base), self._coded(high, base)
        if self.anchor < 0:  # distances from the upper bound fall as values rise
            first, last = last, first
        half_step = 0.5 if self.on_grid else 0.0
        start = marginal.below(first - half_step)
        return start, np.maximum(start, marginal.up_to(last + half_step))

    def to_json(self) -> dict[str, Any]:
        plain = None if self.plain is self.binned else self.plain.to_json()
        return vars(self) | {
            "binned": self.binned.to_json(),
            "plain": plain,
            "textures": [texture.to_json() for texture in self.textures],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Tokens":
        binned = Marginal(*saved["binned"])
        plain = Marginal(*saved["plain"]) if saved["plain"] else binned
        arguments: dict[str, Any] = saved | {"binned": binned, "plain": plain}
        arguments["textures"] = [FineStructure.from_json(*texture) for texture in saved["textures"]]
        return cls(**arguments)


def _is_at(values: np.ndarray, bound: np.ndarray | float) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(
            np.abs(values - bound) < np.minimum(4 * ROUNDING * np.abs(values), 0.1) + 1e-29
        )
