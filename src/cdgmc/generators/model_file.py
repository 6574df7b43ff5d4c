"""What a model file holds, and the model that comes back from it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from cdgmc.errors import CdgmcError
from cdgmc.files import StrPath
from cdgmc.generators.settings import validate
from cdgmc.generators.storage import read_file, write_file
from cdgmc.rules import parse
from cdgmc.tables.formats.csv.encodings import codec_of

if TYPE_CHECKING:
    from cdgmc.generators.base import Generator

_NOT_IN_VERSION_1: dict[str, Any] = {"source": None, "codec": "utf-8"}


def save_model(model: "Generator", path: StrPath) -> None:
    content = {
        "model": type(model).__name__,
        "settings": model.settings(),
        "automatic": model.automatic_,
        "privacy": model.privacy_,
        "rules": None if model.rules is None else model.document_.source.text,
        "order": model.order_,
        "source": model.source_name_,
        "codec": model.codec_,
        "separator": model.separator_,
        "encoder": model.encoder_.to_json(),
        "history": model.history_,
    }
    write_file(path, "model", content, model.network_.generator.state_dict())


def load_model(path: StrPath, models: Mapping[str, type["Generator"]], device: str) -> "Generator":
    content, weights = read_file(path, "model")
    with _naming_misfits(path):
        content = _NOT_IN_VERSION_1 | content
        if (kind := models.get(content["model"].lower())) is None:
            raise CdgmcError(f"{path} holds a {content['model']} model; upgrade cdgmc")
        settings: dict[str, Any] = {
            k: tuple(v) if k == "hidden" and v else v for k, v in content["settings"].items()
        }
        model = kind(**settings, rules=content["rules"], device=device)
        validate(model)
        model.sources_, model.source_name_ = [], content["source"]
        model.codec_ = codec_of(content["codec"])
        model.automatic_, model.privacy_ = content["automatic"], content["privacy"]
        model.document_ = parse(content["rules"] or "", "<the model's rules>")
        model.order_, model.separator_ = content["order"], content["separator"]
        model.history_, model.encoder_ = (
            content["history"],
            kind._encoder_type.from_json(content["encoder"]),
        )
        with torch.device("meta"):
            network = model._resolved()._build(model.encoder_)
        network.generator.load_state_dict(weights, assign=True)
        network.generator.eval()
        model.network_ = network.without_training_parts()
        _try_out(model)
    model.network_.generator.to(device)
    model.encoder_.to(device)
    return model


@contextmanager
def _naming_misfits(path: StrPath) -> Iterator[None]:
    """What values of a wrong type, size or range raise. torch uses RuntimeError for sizes."""
    misfits = ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError
    try:
        yield
    except CdgmcError:
        raise
    except misfits as error:
        raise CdgmcError(
            f"{path} passes its checksum, but no model can be built from it: {error!r}. "
            "If cdgmc wrote it, this is a fault in cdgmc; please report it"
        ) from error


def _try_out(model: "Generator") -> None:
    """A checksum shows only that a file is as it was written, not that its parts fit."""
    fields, spent = model.encoder_.fields, model.privacy_
    rows = model._sampler(64, 0).part(0, 64)
    model.encoder_.frame(rows)
    for field, values, states in zip(fields, *rows, strict=True):
        field.typed(values, states, 0)
        field.stored(values, states, 0)
    figures = [spent["epsilon"], spent["delta"], *spent["parts"].values()] if spent else []
    if not isinstance(model.source_name_, str | None):
        raise TypeError("the training file's name is not text")
    if model.separator_ not in list(",;|") or not all(map(math.isfinite, figures)):
        raise ValueError("the separator or a privacy figure is not valid")
