"""Model and checkpoint files: tensors in the safetensors format, and JSON. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from cdgmc.errors import CdgmcError
from cdgmc.files import StrPath, replacing

FORMAT_VERSION = 3


class SavedModel(NamedTuple):
    """The JSON in a model file. The defaults are for files of format version 1."""

    model: str
    settings: dict[str, Any]
    automatic: dict[str, Any]  # the values that were chosen for settings of None
    privacy: dict[str, Any] | None
    rules: str | None
    order: list[str]
    separator: str
    encoder: dict[str, Any]
    history: list[dict[str, float]]
    source: str | None = None  # the training file's name
    codec: str = "utf-8"


def write_file(
    path: StrPath, kind: str, content: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps(content, allow_nan=False)
    header = {
        "kind": kind,
        "version": FORMAT_VERSION,
        "sha256": _digest(text, tensors),
        "content": text,
    }
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {"cdgmc": json.dumps(header)}))


def read_file(path: StrPath, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The content and the tensors, exactly as `write_file` was given them."""
    damaged = CdgmcError(f"{path} is damaged, or is not a cdgmc {kind} file")
    try:
        if not Path(path).is_file():
            raise CdgmcError(f"cannot read {path}: there is no such file")
        # safetensors reports any failure to open a file as its absence.
        with Path(path).open("rb"), safetensors.safe_open(path, "pt") as file:
            header = _json_object((file.metadata() or {}).get("cdgmc")) or {}
            version = header.get("version")
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise CdgmcError(
                    f"{path} has format version {version}, but this cdgmc reads up to "
                    f"{FORMAT_VERSION}; upgrade cdgmc"
                )
            if not isinstance(version, int) or header.get("kind") != kind:
                raise damaged
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise CdgmcError(f"cannot read {path}: {error.strerror or error}") from None
    except safetensors.SafetensorError as error:
        raise damaged from error
    content = _json_object(header.get("content"))
    if content is None or header.get("sha256") != _digest(header["content"], tensors):
        raise damaged
    return content, tensors


def _json_object(text: object) -> dict[str, Any] | None:
    """None unless `text` is an object in JSON, and in ASCII as `json.dumps` writes it."""
    try:
        value = json.loads(text) if isinstance(text, str) and text.isascii() else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _digest(text: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].dtype}{list(tensors[name].shape)}".encode())
        if tensors[name].numel():
            digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
