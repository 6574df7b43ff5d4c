"""Draw rows from the predictor, one column after another."""

import numpy as np
import torch

from cdgmc.generators.autoregressive.encoder import TokenEncoder
from cdgmc.generators.autoregressive.predictor import Predictor, token_weights
from cdgmc.generators.network import Guide
from cdgmc.runtime.schema import Values


def draw(
    predictor: Predictor, encoder: TokenEncoder, count: int, random: torch.Generator, guide: Guide
) -> tuple[Values, np.ndarray]:
    """Rows inside the guide's clauses, and the log of each one's importance weight."""
    device, columns = random.device, len(encoder.tokens)
    seed = torch.randint(2**62, (), generator=random, device=device).item()
    within_bins = np.random.default_rng(int(seed))
    steps = np.full((columns, count), np.nan)
    states, weights = np.zeros(steps.shape, np.uint8), torch.zeros(count, device=device)
    sums = torch.zeros(1, count, predictor.widths[0], device=device)
    scores = torch.zeros(1, count, 2 * columns, device=device)
    heads = {
        at: (head, row) for head in predictor.every_head for row, at in enumerate(head.members)
    }
    for at, tokens in enumerate(encoder.tokens):
        (head, row), own = heads[at], slice(at, at + 1)
        trend = predictor.trend(scores, columns=own)
        logits = head.logits(predictor.hidden(sums, own), trend, slice(row, row + 1))
        # The floor keeps every allowed token possible, and the products clear of subnormals.
        chances = free = logits[0, :, : tokens.count].softmax(1).clamp_(min=1e-18)
        allowed = base = tokens.feasible(steps)
        spans = np.broadcast_to([0.0, 1.0], (count, 2))
        if tokens.clauses:
            spans = tokens.spans(base, base)
            chances = free * token_weights(tokens, torch.from_numpy(spans).to(device)).float()
        if guide.get(tokens.column):
            allowed = tokens.feasible(steps, tokens.clauses + guide[tokens.column])
            spans = tokens.spans(allowed, base, widen=True)
            guided = free * token_weights(tokens, torch.from_numpy(spans).to(device)).float()
            weights += (guided.sum(1) / chances.sum(1).clamp(min=1e-37)).log()
            chances = guided
        totals = chances.cumsum(1)
        if not totals[:, -1].sum().isfinite():
            raise FloatingPointError
        # Where the rules leave no token this picks the first, whose value is then moved inside.
        levels = (1 - torch.rand(count, 1, generator=random, device=device)) * totals[:, -1:]
        picked = torch.searchsorted(totals, levels)[:, 0].cpu().numpy()
        steps[tokens.column], states[tokens.column] = tokens.decode(
            picked, spans, allowed, base, within_bins
        )
        chosen, new = tokens.encode(steps, states[tokens.column], base)
        scores[0, :, 2 * at : 2 * at + 2] = torch.from_numpy(new).t()
        own_scores = scores[:, :, 2 * at : 2 * at + 2]
        sums += predictor.embed(torch.from_numpy(chosen).to(device)[None], own_scores, own)
    return encoder.table(steps, states), weights.cpu().numpy()
