"""Build a model from its file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cdgmc.errors import CdgmcError
from cdgmc.files import StrPath
from cdgmc.generators import MODELS, Generator
from cdgmc.generators.settings import validate
from cdgmc.generators.storage import SavedModel, read_file
from cdgmc.grammar.document import parse_document
from cdgmc.tables.formats.csv.encodings import codec_of


def load_model(path: StrPath, device: str) -> Generator:
    content, weights = read_file(path, "model")
    with _naming_misfits(path):
        saved = SavedModel(**content)
        if (kind := MODELS.get(saved.model.lower())) is None:
            raise CdgmcError(f"{path} holds a {saved.model} model; upgrade cdgmc")
        if saved.settings.get("hidden"):
            saved.settings["hidden"] = tuple(saved.settings["hidden"])
        model = kind(**saved.settings, rules=saved.rules, device=device)
        validate(model)
        model.sources_, model.source_name_ = [], saved.source
        model.codec_, model.separator_ = codec_of(saved.codec), saved.separator
        model.automatic_, model.privacy_ = saved.automatic, saved.privacy
        model.document_ = parse_document(saved.rules or "", "<the model's rules>")
        model.order_, model.history_ = saved.order, saved.history
        model.encoder_ = kind._encoder_type.from_json(saved.encoder)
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


def _try_out(model: Generator) -> None:
    """A checksum shows only that a file is as it was written, not that its parts fit."""
    sampler, spent = model._sampler(64, 0), model.privacy_
    rows = sampler.part(0, 64)
    for write in (sampler.writer.frame, sampler.writer.typed, sampler.writer.stored):
        write(rows, 0)
    figures = [spent["epsilon"], spent["delta"], *spent["parts"].values()] if spent else []
    if not isinstance(model.source_name_, str | None):
        raise TypeError("the training file's name is not text")
    if model.separator_ not in list(",;|") or not all(map(math.isfinite, figures)):
        raise ValueError("the separator or a privacy figure is not valid")
