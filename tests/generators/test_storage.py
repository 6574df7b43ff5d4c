"""Only a damaged file is called damaged."""

import errno
import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import cdgmc
from cdgmc.generators import TVAE, model_file
from cdgmc.generators.storage import read_file, write_file
from cdgmc.generators.training.loop import Checkpoint
from tests.generators.tables import accounts


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("storage") / "model.cdgm"
    TVAE(epochs=1, hidden=(8,), random_state=0).fit(accounts(50)).save(path)
    return path


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    "metadata",
    [
        None,
        {"format": "pt"},
        {"cdgmc": "{"},
        {"cdgmc": "[]"},
        {"cdgmc": "[" * 100_000},
        {"cdgmc": json.dumps({"version": "1", "kind": "model"})},
        {"cdgmc": json.dumps({"version": 1, "kind": "model"})},
        {"cdgmc": json.dumps({"version": 1, "kind": "model", "content": "{}", "sha256": "0"})},
        {"cdgmc": json.dumps({"version": 1, "kind": "model", "content": '{"\ud800": 0}'})},
    ],
    ids=range(9),
)
def test_a_header_of_the_wrong_shape_is_damage(tmp_path, metadata):
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "other.cdgm", metadata)
    with pytest.raises(cdgmc.CdgmcError, match="is damaged"):
        cdgmc.load(tmp_path / "other.cdgm")


def test_a_model_is_no_checkpoint(saved):
    with pytest.raises(cdgmc.CdgmcError, match="not a cdgmc checkpoint"):
        Checkpoint(saved, "fit")


@pytest.mark.parametrize("error", [MemoryError(), NameError("typo"), ImportError("torch")])
def test_a_failure_that_no_content_causes_comes_out_as_it_is(saved, monkeypatch, error):
    monkeypatch.setattr(model_file, "_try_out", raising(error))
    with pytest.raises(type(error)):
        cdgmc.load(saved)


def test_a_failure_on_the_device_comes_out_as_it_is(saved, monkeypatch):
    with pytest.raises(cdgmc.CdgmcError, match="'abacus' is not available"):
        cdgmc.load(saved, device="abacus")
    monkeypatch.setattr(torch.nn.Module, "to", raising(torch.OutOfMemoryError("on the device")))
    with pytest.raises(torch.OutOfMemoryError):
        cdgmc.load(saved)


def test_a_file_that_may_not_be_read_says_so(saved, monkeypatch):
    monkeypatch.setattr(Path, "open", raising(PermissionError(errno.EACCES, "Permission denied")))
    with pytest.raises(cdgmc.CdgmcError, match=r"cannot read .*: Permission denied"):
        cdgmc.load(saved)


def test_intact_content_that_does_not_fit_names_the_cause(saved, tmp_path):
    content, weights = read_file(saved, "model")
    del content["encoder"]
    write_file(tmp_path / "odd.cdgm", "model", content, weights)
    with pytest.raises(cdgmc.CdgmcError, match=r"passes its checksum.*'encoder'"):
        cdgmc.load(tmp_path / "odd.cdgm")
