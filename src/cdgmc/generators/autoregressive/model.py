"""Training and sampling of the autoregressive generator."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdgmc.generators.autoregressive.encoder import TokenEncoder
from cdgmc.generators.autoregressive.predictor import Predictor, token_weights
from cdgmc.generators.base import Generator
from cdgmc.generators.encoder import Encoder, Rows
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.glue import Constrain
from cdgmc.generators.network import ColumnwiseNetwork, Guide, Network, Session, descend
from cdgmc.generators.schema import Values

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 4000
_STEPS_OF_PATIENCE = 120  # without a better held-out loss, before the learning rate is halved
_HALVINGS = 3
_MOST_DECAY = 2.0
_AVERAGED_STEPS = 60
_CELLS_A_PASS = 2**15
_ROWS_A_PASS = 4096


@dataclass(kw_only=True, eq=False, repr=False)
class Autoregressive(Generator):
    """Draws each column in turn from a distribution restricted to what the rules allow."""

    epochs: int = 300  # at most: training stops when held-out rows no longer improve
    batch_size: int = 128
    learning_rate: float = 4e-3
    hidden: tuple[int, ...] = (128, 128)
    dropout: float = 0.1
    weight_decay: float = 1500.0  # divided by the number of rows

    _encoder_type = TokenEncoder

    def _encode_under(
        self, encoder: Encoder, table: Values, rules: Enforcement | None
    ) -> tuple[Encoder, Constrain | None]:
        return TokenEncoder.around(encoder, table, rules), None

    def _build(self, encoder: Encoder) -> Network:
        assert isinstance(encoder, TokenEncoder)
        return _Network(self, encoder)


class _Network(ColumnwiseNetwork):
    """`learner` is trained, `average` follows it, and `generator` is the best average so far."""

    generator: Predictor
    progress: Tensor

    def __init__(self, settings: Autoregressive, encoder: TokenEncoder) -> None:
        super().__init__()
        self._tokens, self._rate = encoder.tokens, settings.learning_rate
        self._dropout, self._decay = settings.dropout, settings.weight_decay
        self.generator = Predictor(encoder.tokens, settings.hidden)
        self.learner, self.average = copy.deepcopy(self.generator), copy.deepcopy(self.generator)
        # Steps taken, the step of the last gain, halvings, and the best held-out loss.
        self.register_buffer("progress", torch.empty(4, dtype=torch.float64))

    def initialise(self, random: torch.Generator) -> None:
        super().initialise(random)
        self.learner.initialise(random)
        for follower in (self.average, self.generator):
            follower.load_state_dict(self.learner.state_dict())
        self.progress.copy_(torch.tensor([0, 0, 0, torch.inf]))

    def prepare(self, encoder: Encoder, data: Rows) -> None:
        rows = len(data.hot)
        self._decay = min(self._decay / rows, _MOST_DECAY)
        count = min(_MOST_HELD_OUT, int(_HELD_OUT_SHARE * rows))
        order = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
        self._held_out = order[: count or None].to(data.hot.device)
        self._is_trained = data.hot.new_ones(rows, dtype=torch.bool).index_fill_(
            0, self._held_out[:count], False
        )

    def optimizers(self) -> list[torch.optim.Optimizer]:
        parameters = self.learner.parameters()
        return [
            torch.optim.AdamW(
                parameters, self._rate, (0.9, 0.99), weight_decay=self._decay, fused=True
            )
        ]

    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        self.progress[0] += 1
        steps, _, halvings, _ = self.progress.tolist()
        session.optimizers[0].param_groups[0]["lr"] = self._rate * min(1, steps / 20) / 2**halvings
        batch = batch[self._is_trained[batch]] if self._is_trained[batch].any() else batch
        loss = self._surprise(self.learner, session.data, batch, session.random) / len(batch)
        descend(session.optimizers[0], loss)
        with torch.no_grad():
            for mean, new in zip(self.average.parameters(), self.learner.parameters(), strict=True):
                mean.lerp_(new, 1 / min(_AVERAGED_STEPS, 1 + steps / 8))
        return {"training": loss.detach()}

    @torch.no_grad()
    def end_epoch(self, session: Session) -> dict[str, float]:
        parts = self._held_out.chunk(-(-len(self._held_out) * len(self._tokens) // _CELLS_A_PASS))
        total = sum(self._surprise(self.average, session.data, part, None).item() for part in parts)
        loss, (steps, gained_at, _, best) = total / len(self._held_out), self.progress.tolist()
        if loss < best:
            self.generator.load_state_dict(self.average.state_dict())
            self.progress[3] = loss
        if loss < best - 3e-4 * len(self._tokens):
            self.progress[1] = steps
        elif steps - gained_at >= _STEPS_OF_PATIENCE:
            self.progress[1] = steps
            self.progress[2] += 1
        return {"held out": loss}

    def is_finished(self) -> bool:
        return bool(self.progress[2] > _HALVINGS)

    def _surprise(
        self, predictor: Predictor, data: Rows, batch: Tensor, random: torch.Generator | None
    ) -> Tensor:
        """The negative log-likelihood of the rows, with each column restricted by the rules."""
        count, scalars, chosen = len(self._tokens), data.scalars[batch], data.hot[batch].t().long()
        scores = scalars[:, : 2 * count]
        embedded = predictor.embed(chosen, scores.view(-1, count, 2).transpose(0, 1))
        earlier = torch.ones(count, count, device=batch.device).tril(-1)
        sums = (
            (earlier @ embedded.flatten(1)).view_as(embedded)
            if count < 100
            else embedded.cumsum(0) - embedded
        )
        kept = None
        if random and self._dropout:
            width = predictor.every_head()[0].single.shape[1] - 1
            uniform = torch.rand(len(batch), width, generator=random, device=batch.device)
            kept = (uniform >= self._dropout) / (1 - self._dropout)
        hidden, trend = predictor.hidden(sums, kept=kept), predictor.trend(scores)
        starts = np.cumsum([2 * count, *(each.span_width for each in self._tokens)]).tolist()
        total = scores.new_zeros(())
        for head in predictor.every_head():
            members = chosen.new_tensor(head.members)
            allowed = scores.new_ones((len(members), len(batch), head.size))
            for row, at in enumerate(head.members):
                if (tokens := self._tokens[at]).span_width:
                    spans = scalars[:, starts[at] : starts[at + 1]]
                    allowed[row, :, : tokens.count] = token_weights(tokens, spans)
            logits = head(hidden.index_select(0, members), trend.index_select(0, members))
            logits = logits + allowed.clamp_(min=1e-6).log_()
            total = total + torch.nn.functional.cross_entropy(
                logits.flatten(0, 1), chosen[members].flatten(), reduction="sum"
            )
        return total

    def draw(self, encoder: Encoder, count: int, random: torch.Generator) -> Values:
        return self.draw_guided(encoder, count, random, {})[0]

    def column_order(self) -> list[int]:
        return [tokens.column for tokens in self._tokens]

    def draw_guided(
        self, encoder: Encoder, count: int, random: torch.Generator, guide: Guide
    ) -> tuple[Values, np.ndarray]:
        sizes = (min(_ROWS_A_PASS, count - start) for start in range(0, count, _ROWS_A_PASS))
        tables, weights = zip(*(self._draw(encoder, n, random, guide) for n in sizes), strict=True)
        return Values.joined(tables), np.concatenate(weights)

    def _draw(
        self, encoder: Encoder, count: int, random: torch.Generator, guide: Guide
    ) -> tuple[Values, np.ndarray]:
        assert isinstance(encoder, TokenEncoder)
        predictor, device = self.generator, random.device
        seed = torch.randint(2**62, (), generator=random, device=device).item()
        within_bins = np.random.default_rng(int(seed))
        steps = np.full((len(self._tokens), count), np.nan)
        states, weights = np.zeros(steps.shape, np.uint8), torch.zeros(count, device=device)
        sums = torch.zeros(1, count, predictor.embeddings.shape[1], device=device)
        scores = torch.zeros(count, 2 * len(self._tokens), device=device)
        heads = {at: (h, row) for h in predictor.every_head() for row, at in enumerate(h.members)}
        for at, tokens in enumerate(self._tokens):
            (head, row), own = heads[at], slice(at, at + 1)
            logits = head(
                predictor.hidden(sums, own), predictor.trend(scores, own), slice(row, row + 1)
            )
            free = logits[0, :, : tokens.count].softmax(1).double()
            allowed = base = tokens.feasible(steps)
            chances, spans = free, np.tile([0.0, 1.0], (count, 1))
            if tokens.clauses:
                spans = tokens.spans(base, base)
                chances = free * token_weights(tokens, torch.from_numpy(spans).to(device))
            if guide.get(tokens.column):
                allowed = tokens.feasible(steps, tokens.clauses + guide[tokens.column])
                spans = tokens.spans(allowed, base, widen=True)
                guided = free * token_weights(tokens, torch.from_numpy(spans).to(device))
                weights += (guided.sum(1) / chances.sum(1).clamp(min=1e-300)).log()
                chances = guided
            # Where the rules leave no token, any will do: its value is then moved inside them.
            totals = (chances + 1e-200 * free).cumsum(1)
            if not totals[:, -1].sum().isfinite():
                raise FloatingPointError
            uniform = torch.rand(count, 1, generator=random, device=device, dtype=torch.float64)
            found = torch.searchsorted(totals, uniform * totals[:, -1:], right=True)[:, 0]
            picked = found.clamp_(max=tokens.count - 1).cpu().numpy()
            steps[tokens.column], states[tokens.column] = tokens.decode(
                picked, spans, allowed, base, within_bins
            )
            chosen, new = (
                torch.from_numpy(e).to(device)
                for e in tokens.encode(steps, states[tokens.column], base)
            )
            scores[:, 2 * at : 2 * at + 2] = new.t()
            sums += predictor.embed(chosen[None], scores[None, :, 2 * at : 2 * at + 2], own)
        return encoder.table(steps, states), weights.cpu().numpy()
