"""Model and checkpoint files: tensors in the safetensors format, and JSON. Nothing is pickled."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from cdgmc.errors import CdgmcError
from cdgmc.files import StrPath, replacing

FORMAT_VERSION = 2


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


@contextmanager
def reading_file(path: StrPath, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """Yield the content and the tensors. If the block cannot use them, the file is damaged."""
    if not Path(path).is_file():
        raise CdgmcError(f"cannot read {path}: there is no such file")
    damaged = f"{path} is damaged, or is not a cdgmc {kind} file"
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["cdgmc"])
            if header["version"] > FORMAT_VERSION:
                raise CdgmcError(
                    f"{path} has format version {header['version']}, but this cdgmc reads up to "
                    f"{FORMAT_VERSION}; upgrade cdgmc"
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if header["kind"] != kind or header["sha256"] != _digest(header["content"], tensors):
            raise CdgmcError(damaged)
        yield json.loads(header["content"]), tensors
    except CdgmcError:
        raise
    except Exception as error:  # a wrong file can fail in any library that reads a part of it
        raise CdgmcError(damaged) from error


def _digest(text: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].dtype}{list(tensors[name].shape)}".encode())
        if tensors[name].numel():
            digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
