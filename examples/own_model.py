"""Train a generator of your own with the rules inside it."""

from pathlib import Path

import torch
from sklearn.datasets import load_breast_cancer
from torch import nn

import cdgmc
from cdgmc.generators import Constrain, Encoder

rules = cdgmc.compile_file(Path(__file__).with_name("breast_cancer.cdg"))
table = load_breast_cancer(as_frame=True).data
encoder, real = Encoder.fit(table, rules)
constrain = Constrain(encoder, rules.layer())  # or the ConstraintLayer of a generated module

random = torch.Generator().manual_seed(0)
network = nn.Sequential(nn.Linear(16, 128), nn.ReLU(), nn.Linear(128, encoder.width))
optimizer = torch.optim.Adam(network.parameters(), 3e-3)


def generate(count):
    outputs = network(torch.randn(count, 16, generator=random))
    return encoder.blank(constrain(encoder.activate(outputs, random)))


for _ in range(300):
    fake = generate(128)
    energy_distance = 2 * torch.cdist(fake, real).mean() - torch.cdist(fake, fake).mean()
    optimizer.zero_grad()
    energy_distance.backward()
    optimizer.step()

# The network works in float32. Repairing makes the rules exact in the table's own types.
rows = rules.repair(encoder.decode(generate(1000)))
print(f"{rules.check(rows).violating_rows} of {len(rows)} rows break a rule")
