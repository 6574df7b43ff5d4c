"""Learn a table with differential privacy. Declared bounds and labels save budget."""

import numpy as np
import pandas as pd

import cdgmc
from cdgmc.generators import Autoregressive

random = np.random.default_rng(0)
age = random.integers(18, 90, 5000)
real = pd.DataFrame(
    {
        "age": age,
        "status": np.where(age > random.normal(65, 3, 5000), "retired", "working"),
        "income": random.lognormal(10, 0.4, 5000).round(2),
    }
)
rules = cdgmc.compile("""
    18 <= age <= 110
    category status: "working", "retired"
    if status == "retired" then age >= 50
""")

model = Autoregressive(rules=rules, epsilon=3).fit(real)
fake = model.sample(5000)

print(f"Spent epsilon {model.privacy_['epsilon']:.1f} at delta {model.privacy_['delta']:g}")
print(f"Rows that break a rule: {rules.check(fake).violating_rows}")
print(fake.groupby("status")["age"].mean().round())
