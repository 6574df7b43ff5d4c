"""CTGAN: Xu et al., "Modeling Tabular Data using Conditional GAN", 2019."""

import math
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor, nn

from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder, Rows
from cdgmc.generators.models.critic import Critic
from cdgmc.generators.training.network import Network, Session, WholeRowNetwork, descend


@dataclass(kw_only=True, eq=False, repr=False)
class CTGAN(Generator):
    """A conditional GAN with mode-specific normalisation and training-by-sampling.

    Parameters
    ----------
    modes : int, default=10
        The most mixture modes that a column of numbers is normalised by.
    latent : int, default=128
        How many random numbers a row is made from.
    hidden : tuple of int, default=(256, 256)
        The widths of the layers, in both the generator and the critic.
    pack : int, default=10
        How many rows the critic scores together, so that it can see a lack of variety.

    See Also
    --------
    Generator : The settings that all models share, such as `rules`, and the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> model = CTGAN(rules="high >= low", epochs=2, random_state=0).fit(real)
    >>> fake = model.sample(50)
    >>> bool((fake["high"] >= fake["low"]).all())
    True
    """

    modes: int = 10
    latent: int = 128
    hidden: tuple[int, ...] = (256, 256)
    pack: int = 10

    def _build(self, encoder: Encoder) -> Network:
        return _Network(self, encoder)


class _Residual(nn.Module):
    """Each layer's output joins its input. `shares` holds how often to ask for each condition."""

    shares: Tensor

    def __init__(self, latent: int, conditions: int, hidden: tuple[int, ...], width: int) -> None:
        super().__init__()
        *inputs, last = accumulate(hidden, initial=latent + conditions)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU(inplace=True))
            for before, after in zip(inputs, hidden, strict=True)
        )
        self.output = nn.Linear(last, width)
        self.register_buffer("shares", torch.empty(conditions))

    def forward(self, hidden: Tensor) -> Tensor:
        for layer in self.layers:
            hidden = torch.cat([layer(hidden), hidden], 1)
        return self.output(hidden)  # type: ignore[no-any-return]


class ConditionalNetwork(WholeRowNetwork):
    """The generator and its conditions, without the critic."""

    generator: _Residual
    critic: nn.Module

    def __init__(self, encoder: Encoder, latent: int, hidden: tuple[int, ...], rate: float) -> None:
        super().__init__(encoder, latent, rate)
        # A condition is one value of a discrete column, or whether a column is missing.
        discrete = [p.group for p in encoder.places if p.scalar is None]
        groups = [*discrete, *(place.states for place in encoder.places)]
        self._groups = [group for group in groups if group is not None]
        self._conditions = sum(len(encoder.group_positions(group)) for group in self._groups)
        self.generator = _Residual(latent, self._conditions, hidden, encoder.width)

    def prepare(self, encoder: Encoder, data: Rows) -> None:
        """Index the rows that meet each condition."""
        if not self._groups:
            return
        positions, rows, counts = [], [], []
        for group in self._groups:
            places = torch.tensor(encoder.group_positions(group), device=data.hot.device)
            hot = data.hot[:, group]
            counts.append(hot.bincount(minlength=encoder.groups.width)[places - encoder.scalars])
            rows.append(hot.argsort(stable=True)[: counts[-1].sum()].int())
            positions.append(places - encoder.scalars)
        self._positions, self._rows, self._counts = map(torch.cat, (positions, rows, counts))
        self._firsts = self._counts.cumsum(0) - self._counts
        # Training asks for rare values by the log of their count, and sampling by the count.
        self._training_shares = torch.cat([c.log1p() / c.log1p().sum() for c in counts])
        self.generator.shares.copy_(torch.cat([count / len(data.hot) for count in counts]))

    def optimizers(self) -> list[torch.optim.Optimizer]:
        parts = self.generator, self.critic
        return [self._adam(part.parameters(), (0.5, 0.9), decay=1e-6) for part in parts]

    def _outputs(self, count: int, random: torch.Generator) -> Tensor:
        return self._forward(count, self.generator.shares, random)[0]

    def _forward(
        self, count: int, shares: Tensor, random: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Outputs for random conditions, with the conditions' numbers and their one-hot vectors."""
        vector = shares.new_zeros((count, self._conditions))
        asked = vector.long()
        if self._groups:
            asked = torch.multinomial(shares, count, replacement=True, generator=random)
            vector.scatter_(1, asked[:, None], 1.0)
        outputs = self.generator(torch.cat([self._noise(count, random), vector], 1))
        return outputs, asked, vector

    def _disobedience(self, encoder: Encoder, outputs: Tensor, asked: Tensor) -> Tensor | float:
        """The cross-entropy of the values that were asked for."""
        if not self._groups:
            return 0.0
        chances = encoder.groups.log_softmax(outputs[:, self._scalars :])
        return -chances.gather(1, self._positions[asked][:, None]).mean()


class _Network(ConditionalNetwork):
    critic: Critic

    def __init__(self, settings: CTGAN, encoder: Encoder) -> None:
        super().__init__(encoder, settings.latent, settings.hidden, settings.learning_rate)
        self._packs, self._pack = math.ceil(settings.batch_size / settings.pack), settings.pack
        width = encoder.width + self._conditions
        self.critic = Critic(width, settings.hidden, self._pack, dropout=0.5)

    def step(self, session: Session, batch: Tensor) -> dict[str, Tensor]:
        random, count = session.random, max(2, self._packs * self._pack)
        shares = self._training_shares if self._groups else self.generator.shares
        with torch.no_grad():
            outputs, asked, vector = self._forward(count, shares, random)
            fake = torch.cat([session.fake(outputs), vector], 1)
            # Shuffled, so that a real pack and the fake one beside it differ in their conditions.
            shuffle = torch.randperm(count, generator=random, device=batch.device)
            lots = torch.randint(2**62, (count,), generator=random, device=batch.device)
            if self._groups:
                met = self._firsts[asked] + lots % self._counts[asked]
                matching = self._rows[met][shuffle]
            else:
                matching = lots % len(session.data.hot)
            real = torch.cat([session.real(matching), vector[shuffle]], 1)
        critic = descend(session.optimizers[1], self.critic.loss(real, fake, random))

        outputs, asked, vector = self._forward(count, shares, random)
        loss = -self.critic.frozen(torch.cat([session.fake(outputs), vector], 1), random).mean()
        loss = loss + self._disobedience(session.encoder, outputs, asked)
        return {"generator": descend(session.optimizers[0], loss), "critic": critic}
