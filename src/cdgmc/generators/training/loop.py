"""The one training loop, with progress, a callback and checkpoints."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cdgmc.errors import CdgmcError, DataError, RowError
from cdgmc.files import StrPath
from cdgmc.generators.storage import read_file, write_file
from cdgmc.generators.training.network import Network, Session
from cdgmc.progress import Progress

_SECONDS_BETWEEN_CHECKPOINTS = 10


class Epoch(NamedTuple):
    """What the `callback` of `Generator.fit` gets after each epoch.

    Parameters
    ----------
    number : int
        Counted from 1.
    losses : dict of str to float
        The epoch's mean losses, whose names depend on the model. A private fit reports none that
        is computed on real rows.
    model : Generator
        The model that is being fitted, which can already sample.

    Examples
    --------
    A callback stops the fit by returning False.

    >>> from cdgmc.generators import TVAE
    >>> import pandas as pd
    >>> real = pd.DataFrame({"low": [1, 2, 3, 4] * 25, "high": [2, 2, 5, 6] * 25})
    >>> def until_the_second(epoch):
    ...     print(epoch.number, sorted(epoch.losses), len(epoch.model.sample(5)))
    ...     return epoch.number < 2
    >>> model = TVAE(random_state=0).fit(real, callback=until_the_second)
    1 ['divergence', 'reconstruction'] 5
    2 ['divergence', 'reconstruction'] 5
    """

    number: int
    losses: dict[str, float]
    model: Any


class Checkpoint:
    """The state after some epoch, in a file. It resumes only the fit that wrote it."""

    def __init__(self, path: StrPath, fit: str) -> None:
        self._path, self._fit = path, fit
        self.saved: dict[str, Any] = {}
        self._tensors: dict[str, Tensor] = {}
        if Path(path).exists():
            self.saved, self._tensors = read_file(path, "checkpoint")
            if self.saved.get("fit") != fit:
                raise CdgmcError(
                    f"{path} is the checkpoint of a fit with other data, rules or settings; "
                    "delete it or choose another name"
                )

    def write(self, network: Network, session: Session, **content: Any) -> None:
        tensors = {f"network.{name}": tensor for name, tensor in network.state_dict().items()}
        for number, optimizer in enumerate(session.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}.{index}.{name}": tensor for name, tensor in state.items()}
        tensors["random"] = session.random.get_state()
        write_file(self._path, "checkpoint", self.saved | content | {"fit": self._fit}, tensors)

    def restore(self, network: Network, session: Session) -> list[dict[str, float]]:
        """Returns the losses of the epochs that are done."""
        if not self._tensors:
            return []
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, tensor in self._tensors.items():
            owner, _, rest = name.partition(".")
            parts[owner][rest] = tensor
        network.load_state_dict(parts["network"])
        session.random.set_state(parts["random"][""])
        for number, optimizer in enumerate(session.optimizers):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for name, tensor in parts[str(number)].items():
                index, _, key = name.partition(".")
                state[int(index)][key] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})
        return list(self.saved["history"])


def train(
    network: Network,
    session: Session,
    rows: int,
    epochs: int,
    batch_size: int,
    show_progress: bool | None,
    after_epoch: Callable[[int, dict[str, float]], object],
    checkpoint: Checkpoint | None,
) -> list[dict[str, float]]:
    """Returns each epoch's mean losses. Training stops early if `after_epoch` returns False."""
    history = checkpoint.restore(network, session) if checkpoint else []
    steps, saved_at = steps_an_epoch(rows, batch_size), -math.inf
    network.begin(session)
    with Progress(epochs * steps, len(history) * steps, "step", show_progress) as progress:
        while len(history) < epochs and not network.is_finished():
            network.train()
            totals: dict[str, float] = defaultdict(float)
            shuffled = torch.randperm(rows, generator=session.random, device=session.random.device)
            for batch in shuffled.tensor_split(steps):
                for name, loss in _step(network, session, batch, len(history) + 1).items():
                    totals[name] += loss / steps
                progress.advance()
            network.eval()
            totals |= network.end_epoch(session)
            if not all(map(math.isfinite, totals.values())):
                raise diverged(len(history) + 1)
            history.append(dict(totals))
            progress.set_figures({"epoch": len(history), **totals})
            is_due = time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS
            if checkpoint and (is_due or len(history) == epochs or network.is_finished()):
                checkpoint.write(network, session, history=history)
                saved_at = time.monotonic()
            if after_epoch(len(history), history[-1]) is False:
                break
    network.eval()
    if not all(weights.isfinite().all() for weights in network.generator.state_dict().values()):
        raise diverged(len(history))
    return history


def steps_an_epoch(rows: int, batch_size: int) -> int:
    return max(1, rows // batch_size)  # the rows left over are shared out


def _step(network: Network, session: Session, batch: Tensor, epoch: int) -> dict[str, float]:
    try:
        losses = {name: loss.item() for name, loss in network.step(session, batch).items()}
    except RowError:
        raise
    except DataError:  # the layer met NaN or infinity
        raise diverged(epoch) from None
    if not all(map(math.isfinite, losses.values())):
        raise diverged(epoch)
    return losses


def diverged(epoch: int) -> CdgmcError:
    return CdgmcError(f"training diverged in epoch {epoch}; try a lower learning rate")
