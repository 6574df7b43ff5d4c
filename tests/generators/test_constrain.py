import numpy as np
import pandas as pd
import pytest
import torch

import cdgmc
from cdgmc.generators import Constrain, Encoder
from cdgmc.generators.models.critic import Critic
from tests.backends import fused_layer, module_layer

RULES = "columns other, hi, lo\norder lo, hi\nhi >= lo + 1"


def encoded(modes):
    random = np.random.default_rng(0)
    lo = random.normal(size=500) + 50 * random.integers(0, 2, 500)
    frame = pd.DataFrame({"lo": lo, "hi": lo + 1.5 + random.random(500), "kind": ["a", "b"] * 250})
    return frame, *Encoder.fit(frame, cdgmc.compile(RULES), modes=modes, min_count=1)


@pytest.mark.parametrize("modes", [1, 10])
def test_real_rows_pass_unchanged_and_others_come_out_valid(make_layer, modes):
    frame, encoder, real = encoded(modes)
    constrain = Constrain(encoder, make_layer(RULES))
    pd.testing.assert_frame_equal(encoder.decode(constrain(real)), frame, atol=1e-4)
    random = torch.Generator().manual_seed(0)
    fake = encoder.activate(torch.randn(real.shape, generator=random) / 9, random)
    corrected = constrain(fake)
    before, after = encoder.decode(fake), encoder.decode(corrected)
    assert (before["hi"] < before["lo"]).sum() > 50
    assert (after["hi"] - after["lo"]).min() > 0.999  # float32 scalars, not the final rows
    assert corrected.abs().max() < 1.5  # a value that moved far has taken another mode


def test_gradients_reach_the_generator_through_the_layer(make_layer):
    _, encoder, _ = encoded(1)
    outputs = torch.tensor([[0.5, -0.5, 0.0, 0.0]], requires_grad=True)
    fake = encoder.activate(outputs, torch.Generator())
    Constrain(encoder, make_layer(RULES))(fake)[0, 1].backward()
    assert outputs.grad[0, 0] > 0.5  # hi was set from lo
    assert outputs.grad[0, 1] == 0


def test_both_kinds_of_layer_train_alike():
    _, encoder, real = encoded(10)

    def trained(layer):
        random, constrain = torch.Generator().manual_seed(0), Constrain(encoder, layer)
        weights = torch.zeros(8, encoder.width, requires_grad=True)
        for _ in range(30):
            fake = constrain(
                encoder.activate(torch.randn(99, 8, generator=random) @ weights, random)
            )
            (gradient,) = torch.autograd.grad((fake - real[:99]).square().mean(), weights)
            weights.data -= gradient
        return weights

    first, second = trained(fused_layer(RULES)), trained(module_layer(RULES))
    assert first.abs().max() > 0.01
    torch.testing.assert_close(first, second)


def test_the_critics_penalty_is_the_one_autograd_gives():
    critic, (real, fake) = Critic(3, (8, 8), pack=2, dropout=0.0), torch.randn(2, 10, 3)
    loss = critic.loss(real, fake, torch.Generator().manual_seed(0))
    random = torch.Generator().manual_seed(0)
    mixed = torch.lerp(real.view(5, 6), fake.view(5, 6), torch.rand(5, 1, generator=random))

    def score(rows):
        for layer in critic.layers:
            rows = torch.nn.functional.leaky_relu(layer(rows), 0.2)
        return critic.score(rows)

    (slope,) = torch.autograd.grad(score(mixed.requires_grad_()).sum(), mixed, create_graph=True)
    expected = score(fake.view(5, 6)).mean() - score(real.view(5, 6)).mean()
    expected = expected + 10 * (slope.norm(dim=1) - 1).square().mean()
    torch.testing.assert_close(critic.frozen(fake, random), score(fake.view(5, 6)))
    gradients = (torch.autograd.grad(each, critic.layers[0].weight)[0] for each in (loss, expected))
    torch.testing.assert_close(*gradients)
