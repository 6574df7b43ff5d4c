"""The autoregressive generator, and its two ways of training."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder, Rows
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.models.autoregressive.drawing import draw
from cdgmc.generators.models.autoregressive.encoder import TokenEncoder
from cdgmc.generators.models.autoregressive.predictor import Predictor
from cdgmc.generators.training.constrain import Constrain
from cdgmc.generators.training.network import (
    NO_GUIDE,
    ColumnwiseNetwork,
    Guide,
    Network,
    Session,
    descend,
)
from cdgmc.tables.fields import Values

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 4000
_STEPS_OF_PATIENCE = 100, 250  # without a better held-out loss, before the rate is halved
_HALVINGS = 3
_REGRESSION_ROWS = 10_000
_MOST_DECAY = 2.0
_AVERAGED_STEPS = 60
_CELLS_A_PASS = 2**12
_ROWS_A_PASS = 4096
_ROWS_TO_MATCH = 8192
_FEWEST_DRAWN = 64
_STEPS, _GAINED_AT, _TIMES_HALVED, _BEST_LOSS = range(4)  # positions in `progress`


@dataclass(kw_only=True, eq=False, repr=False)
class Autoregressive(Generator):
    """Draws each column in turn from a distribution restricted to what the rules allow.

    This is the default model, and it can be private. A setting that is None is chosen from the
    table's size and by whether the fit is private; the choices are in `automatic_` afterwards.

    Parameters
    ----------
    epochs : int or None, default=None
        The most passes over the table. Unless the fit is private, it stops earlier once held-out
        rows no longer improve.
    batch_size : int or None, default=None
        The rows of one step.
    learning_rate : float or None, default=None
        AdamW's largest step size.
    hidden : tuple of int or None, default=None
        The widths of the network's layers.
    dropout : float, default=0.1
        The share of the last layer's units that a step leaves out. A private fit has no dropout.
    weight_decay : float, default=1100.0
        Divided by the number of rows, so that a small table is held back more. A private fit has
        no decay.

    See Also
    --------
    Generator : The settings that all models share, such as `rules`, and the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> model = Autoregressive(rules="high >= low", epochs=2, random_state=0).fit(real)
    >>> fake = model.sample(50, where="low >= 3")
    >>> bool((fake["high"] >= fake["low"]).all() and (fake["low"] >= 3).all())
    True
    """

    epochs: int = None  # type: ignore[assignment]
    batch_size: int = None  # type: ignore[assignment]
    learning_rate: float = None  # type: ignore[assignment]
    hidden: tuple[int, ...] = None  # type: ignore[assignment]
    dropout: float = 0.1
    weight_decay: float = 1100.0

    _encoder_type = TokenEncoder
    _can_be_private = True

    def _automatic(self, rows: int) -> dict[str, Any]:
        if self.is_private:
            return {
                "epochs": 15,
                "batch_size": max(32, rows // 25),
                "learning_rate": 2e-2,
                "hidden": (32,),
            }
        is_small = rows < 5000
        return {
            "epochs": min(max(80_000 // rows, 40), 300) if is_small else 300,  # more would copy
            "batch_size": 128 if is_small else min(max(192, rows // 1000), 512),
            "learning_rate": 8e-3 if is_small else 6e-3,
            "hidden": (112, 112),
        }

    def _encode_under(
        self, encoder: Encoder, table: Values, rules: Enforcement | None, min_count: int
    ) -> tuple[Encoder, Constrain | None]:
        return TokenEncoder.around(encoder, table, rules, min_count, self.is_private), None

    def _build(self, encoder: Encoder) -> Network:
        assert isinstance(encoder, TokenEncoder)
        return (_Private if self.is_private else _EarlyStopping)(self, encoder)


class _Network(ColumnwiseNetwork):
    """`learner` is trained, and `generator` comes from an average of its recent weights."""

    generator: Predictor

    def __init__(self, settings: Autoregressive, encoder: TokenEncoder) -> None:
        super().__init__()
        self._tokens, self._rate = encoder.tokens, settings.learning_rate
        self._rows_a_pass = max(1, _CELLS_A_PASS // len(self._tokens))
        self.generator = Predictor(encoder.tokens, settings.hidden)
        self.learner = Predictor(encoder.tokens, settings.hidden)

    def initialise(self, random: torch.Generator) -> None:
        super().initialise(random)
        self.learner.initialise(random)
        self.generator.load_state_dict(self.learner.state_dict())

    def _adam(self, decay: float) -> list[torch.optim.Optimizer]:
        trend = self.learner.trend.weights
        parameters: list[dict[str, Any]] = [
            {"params": [weights for weights in self.learner.parameters() if weights is not trend]},
            {"params": [trend], "weight_decay": 0.0},
        ]
        return [
            torch.optim.AdamW(parameters, self._rate, (0.9, 0.99), weight_decay=decay, fused=True)
        ]

    @torch.no_grad()
    def _follow(self, average: Predictor, steps: float) -> None:
        for mean, new in zip(average.parameters(), self.learner.parameters(), strict=True):
            mean.lerp_(new, 1 / min(_AVERAGED_STEPS, 1 + steps / 8))

    def _passes(self, rows: Rows) -> list[Rows]:
        size = self._rows_a_pass
        return [rows.take(slice(start, start + size)) for start in range(0, len(rows.hot), size)]

    def draw(self, encoder: Encoder, count: int, random: torch.Generator) -> Values:
        """Without the rows that met a dead end, which a correction would push out of range."""
        table, weights = self.draw_guided(encoder, max(count, _FEWEST_DRAWN), random, NO_GUIDE)
        got_through = np.isfinite(weights)
        # If most rows do not, a tiny table's ranges do not fit its rules and have to give way.
        if got_through.all() or got_through.mean() < 0.5:
            return table.take(slice(count))
        return table.take(np.flatnonzero(got_through)[:count])

    def column_order(self) -> list[int]:
        return [tokens.column for tokens in self._tokens]

    def draw_guided(
        self, encoder: Encoder, count: int, random: torch.Generator, guide: Guide
    ) -> tuple[Values, np.ndarray]:
        assert isinstance(encoder, TokenEncoder)
        sizes = (min(_ROWS_A_PASS, count - start) for start in range(0, count, _ROWS_A_PASS))
        parts = (draw(self.generator, encoder, size, random, guide) for size in sizes)
        tables, weights = zip(*parts, strict=True)
        return Values.joined(tables), np.concatenate(weights)


class _EarlyStopping(_Network):
    """`generator` is the average that has done best on held-out rows."""

    progress: Tensor

    def __init__(self, settings: Autoregressive, encoder: TokenEncoder) -> None:
        super().__init__(settings, encoder)
        self._dropout, self._decay = settings.dropout, settings.weight_decay
        self.average = Predictor(encoder.tokens, settings.hidden)
        # Steps taken, the step of the last gain, halvings, and the best held-out loss.
        self.register_buffer("progress", torch.empty(4))

    def initialise(self, random: torch.Generator) -> None:
        super().initialise(random)
        self.progress.copy_(torch.tensor([0, 0, 0, torch.inf]))

    def prepare(self, encoder: Encoder, data: Rows) -> None:
        rows = len(data.hot)
        self._decay = min(self._decay / rows, _MOST_DECAY)
        self._patience = np.clip(rows / 50, *_STEPS_OF_PATIENCE)
        count = min(_MOST_HELD_OUT, int(_HELD_OUT_SHARE * rows))
        order = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
        self.learner.start_from_regression(data.take(order[count:][:_REGRESSION_ROWS]))
        self.average.load_state_dict(self.learner.state_dict())
        # A table too small to hold any row out is judged on all of its rows.
        self._held_out = (order[:count] if count else order).to(data.hot.device)
        self._is_trained = data.hot.new_ones(rows, dtype=torch.bool)
        self._is_trained.index_fill_(0, self._held_out[:count], False)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return self._adam(self._decay)

    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        self.progress[_STEPS] += 1
        steps, _, halvings, _ = self.progress.tolist()
        for group in session.optimizers[0].param_groups:
            group["lr"] = self._rate * min(1, steps / 20) / 2**halvings
        batch = batch[self._is_trained[batch]] if self._is_trained[batch].any() else batch
        shape = len(batch), self.learner.widths[-1]
        uniform = torch.rand(shape, generator=session.random, device=batch.device)
        kept = (uniform >= self._dropout) / (1 - self._dropout)
        loss = self.learner.surprise(session.data.take(batch), kept).mean()
        descend(session.optimizers[0], loss)
        self._follow(self.average, steps)
        return {"training": loss.detach()}

    @torch.no_grad()
    def end_epoch(self, session: Session) -> dict[str, float]:
        passes = self._passes(session.data.take(self._held_out))
        total = sum(self.average.surprise(rows).sum().item() for rows in passes)
        loss = total / len(self._held_out)
        steps, gained_at, _, best = self.progress.tolist()
        if loss < best:
            self.generator.load_state_dict(self.average.state_dict())
            self.progress[_BEST_LOSS] = loss
        if loss < best - 3e-4 * len(self._tokens):
            self.progress[_GAINED_AT] = steps
        elif steps - gained_at >= self._patience:
            self.progress[_GAINED_AT] = steps
            self.progress[_TIMES_HALVED] += 1
        return {"held out": loss}

    def is_finished(self) -> bool:
        return bool(self.progress[_TIMES_HALVED] > _HALVINGS)

    @torch.no_grad()
    def end(self, session: Session) -> None:
        """Small errors add up along a drawn row, and would shift the later columns' shares."""
        encoder, random = session.encoder, session.random
        assert isinstance(encoder, TokenEncoder)
        draw(self.generator, encoder, _ROWS_TO_MATCH, random, NO_GUIDE, match_shares=True)


class _Private(_Network):
    """Trains for a fixed number of steps, and reports no loss: both would tell of the rows."""

    _steps = 0

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return self._adam(0.0)

    def begin(self, session: Session) -> None:
        assert session.private
        session.private.attach(self.learner, session.optimizers[0], batch_first=False)

    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        assert session.private
        passes = self._passes(session.private.batch())
        session.private.descend(partial(self.learner.surprise, rows) for rows in passes)
        self._steps += 1
        self._follow(self.generator, self._steps)
        return {}
