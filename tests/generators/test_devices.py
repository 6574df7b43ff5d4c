"""Apple's MPS has no float64. It is stood in for by marked CPU memory that refuses that dtype."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from cdgmc.generators import MODELS
from tests.generators.tables import RULES, accounts

DEVICE = torch.device("cpu:0")


def is_on_device(value):
    if isinstance(value, list | tuple):
        return any(map(is_on_device, value))
    return isinstance(value, torch.Tensor) and hasattr(value.untyped_storage(), "is_marked")


class WithoutFloat64(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function == torch.Tensor.device.__get__ and is_on_device(args[0]):
            return DEVICE
        result = function(*args, **kwargs)
        if not isinstance(result, torch.Tensor) or result.is_meta:
            return result
        named = [*args[1:2] * (function is torch.Tensor.to), kwargs.get("device")]
        devices = [torch.device(name) for name in named if isinstance(name, str | torch.device)]
        if function is torch.Tensor.cpu or devices:
            moves_there = DEVICE in devices
            result = result.clone() if moves_there != is_on_device(result) else result
        else:
            moves_there = is_on_device([*args, *kwargs.values()])
        if moves_there:
            if result.dtype == torch.float64:
                raise TypeError(f"{function} puts float64 on the device")
            result.untyped_storage().is_marked = True
        return result


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_no_model_puts_float64_on_the_device(model):
    settings = {"epsilon": 30} if model().is_private else {}
    with WithoutFloat64():
        with pytest.raises(TypeError):
            torch.zeros(1, device=DEVICE).double()
        fitted = model(rules=RULES, epochs=1, modes=2, device=str(DEVICE), **settings)
        fitted.fit(accounts(2000 if settings else 200))
        assert is_on_device(list(fitted.network_.generator.parameters()))
        assert len(fitted.sample(20, where="a >= 5")) == 20
