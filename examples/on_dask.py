"""Sample, repair and check on Dask. With a `distributed.Client` the same code runs on a cluster."""

from tempfile import TemporaryDirectory

import dask.dataframe as dd
from sklearn.datasets import load_iris

import cdgmc
from cdgmc.generators import Autoregressive

real = load_iris(as_frame=True).data.set_axis(
    ["sepal", "sepal_width", "petal", "petal_width"], axis=1
)
model = Autoregressive(rules="sepal > petal", epochs=20, random_state=0).fit(real)
stricter = cdgmc.compile("sepal >= petal + 0.5")

with TemporaryDirectory() as folder:
    model.sample_dask(100_000, random_state=0).to_parquet(folder)
    report = stricter.check(stricter.repair(dd.read_parquet(folder)))

print(f"{report.violating_rows} of {report.rows:,} rows break a rule")
