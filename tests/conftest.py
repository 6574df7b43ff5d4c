import os

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

from tests import backends

# CDGMC_EXAMPLES=1000 runs the property tests for longer, on fresh random cases.
settings.register_profile(
    "cdgmc",
    max_examples=int(os.environ.get("CDGMC_EXAMPLES", "20")),
    derandomize="CDGMC_EXAMPLES" not in os.environ,
    database=None,
    phases=[Phase.generate],  # shrinking through a solver takes minutes
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("cdgmc")
torch.set_num_threads(1)


@pytest.fixture(params=[backends.module_layer, backends.fused_layer], ids=["module", "fused"])
def make_layer(request):
    return request.param
