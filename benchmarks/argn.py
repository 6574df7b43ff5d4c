"""Fit TabularARGN on one thread: TRAIN.parquet FAKE.parquet SEED. Prints the two times.

It runs in an environment of its own: `pip install --no-deps mostlyai-engine==2.7.3`, then that
package's requirements except torchvision, torchaudio and xgrammar.
"""

import sys
import time

import pandas as pd
import torch
from mostlyai.engine import TabularARGN

if __name__ == "__main__":
    torch.set_num_threads(1)
    train = pd.read_parquet(sys.argv[1])
    model = TabularARGN(max_training_time=6, random_state=int(sys.argv[3]), verbose=0)
    start = time.perf_counter()
    model.fit(train)
    fitted = time.perf_counter()
    fake = model.sample(n_samples=len(train))
    print(fitted - start, time.perf_counter() - fitted)
    fake.to_parquet(sys.argv[2])
