"""GOGGLE: Liu et al., 2023."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cdgmc.generators.base import Generator
from cdgmc.generators.encoding.encoder import Encoder
from cdgmc.generators.models.variational import Variational
from cdgmc.generators.training.network import Network


@dataclass(kw_only=True, eq=False, repr=False)
class GOGGLE(Generator):
    """A VAE with one latent value a column, decoded by message passing on a learned graph.

    Parameters
    ----------
    batch_size : int, default=128
        The rows of one step.
    learning_rate : float, default=5e-3
        Adam's step size.
    hidden : tuple of int, default=(128, 128)
        The widths of the encoder's layers.
    node_width : int, default=32
        How many numbers a column's node holds in the decoder.
    sparsity : float, default=0.1
        The weight of the penalty on the graph's edges.

    See Also
    --------
    Generator : The settings that all models share, such as `rules`, and the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> model = GOGGLE(rules="high >= low", epochs=2, random_state=0).fit(real)
    >>> fake = model.sample(50)
    >>> bool((fake["high"] >= fake["low"]).all())
    True
    """

    batch_size: int = 128
    learning_rate: float = 5e-3
    hidden: tuple[int, ...] = (128, 128)
    node_width: int = 32
    sparsity: float = 0.1

    def _build(self, encoder: Encoder) -> Network:
        return _Network(self, encoder)


class _GraphDecoder(nn.Module):
    def __init__(self, encoder: Encoder, width: int) -> None:
        super().__init__()
        self.nodes = nodes = len(encoder.places)
        self._node_of = [0] * encoder.width
        for node, place in enumerate(encoder.places):
            for position in encoder.value_positions(node) + encoder.group_positions(place.states):
                self._node_of[position] = node
        self.edges = nn.Parameter(torch.empty(nodes, nodes))
        self.embedding = nn.Linear(nodes, 2 * width, bias=False)  # each node's slope and identity
        # Two rounds, in which a node takes from its own state and from the incoming messages.
        self.own = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.incoming = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(2))
        self.output = nn.Linear(width, encoder.width)  # each output reads its own column's node

    def adjacency(self) -> Tensor:
        return self.edges.sigmoid() * (1 - torch.eye(self.nodes, device=self.edges.device))

    def forward(self, latent: Tensor) -> Tensor:
        slopes, identities = (self.embedding.weight.t() * self.nodes**0.5)[:, None].chunk(2, 2)
        hidden = torch.addcmul(identities, slopes, latent.t()[:, :, None])  # nodes, rows, width
        adjacency = self.adjacency()
        adjacency = adjacency / (1 + adjacency.sum(1, keepdim=True)).sqrt()
        for from_itself, from_others in zip(self.own, self.incoming, strict=True):
            messages = (adjacency @ hidden.flatten(1)).view_as(hidden)
            hidden = (from_itself(hidden) + from_others(messages)).relu()
        read = hidden.index_select(0, torch.tensor(self._node_of, device=latent.device))
        return torch.bmm(read, self.output.weight[:, :, None]).squeeze(2).t() + self.output.bias


class _Network(Variational):
    def __init__(self, settings: GOGGLE, encoder: Encoder) -> None:
        graph = _GraphDecoder(encoder, settings.node_width)
        super().__init__(encoder, graph, settings.hidden, graph.nodes, settings.learning_rate)
        self._sparsity = settings.sparsity

    @property
    def _graph(self) -> _GraphDecoder:
        assert isinstance(self.generator.decoder, _GraphDecoder)
        return self.generator.decoder

    def initialise(self, random: torch.Generator) -> None:
        super().initialise(random)
        nn.init.zeros_(self._graph.edges)

    def penalty(self) -> Tensor:
        return self._sparsity * self._graph.adjacency().sum() / self._graph.nodes
