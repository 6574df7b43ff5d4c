"""Time the generated module and `Rules.layer` beside PiShield and `x.clone()`, on one thread.

Needs `pip install pishield==1.0.0 pytest matplotlib`.
"""

import contextlib
import io
import statistics
from collections import defaultdict

import pandas as pd
import torch
from pishield.shield_layer import build_shield_layer
from timing import data_folder, generated_layer, print_header, print_row, seconds

import cdgmc

WIDTHS = {"faults": 27, "heloc": 23, "lcld": 28, "news": 59, "url": 64, "wids": 109, "botnet": 757}


def with_backward(layer, x):
    leaf, gradient = x.clone().requires_grad_(), torch.ones_like(x)
    return lambda: torch.autograd.grad(layer(leaf), leaf, gradient)


def inputs(data, name):
    random = torch.Generator().manual_seed(0)
    table = data / name / "data.csv.gz"
    for batch in (64, 500) if name == "botnet" else (64, 500, 10_000):
        yield "Gaussian", torch.randn(batch, WIDTHS[name], generator=random)
        if table.exists():
            frame = pd.read_csv(table).iloc[:, : WIDTHS[name]]
            real = torch.tensor(frame.apply(pd.to_numeric, errors="coerce").fillna(0).to_numpy())
            yield "real", real[torch.randint(len(real), (batch,), generator=random)].float()


def main():
    data = data_folder(__doc__)
    torch.set_num_threads(1)
    speedups = defaultdict(list)
    print("Microseconds a call: forward / forward and backward.")
    print_header("rules", "rows", "batch", "clone", "PiShield", "module", "Rules.layer")
    for name, width in WIDTHS.items():
        path = data / "pishield" / f"{name}.txt"
        rules = cdgmc.compile_file(path)
        with contextlib.redirect_stdout(io.StringIO()):
            peer = build_shield_layer(width, str(path))
        layers = {"PiShield": peer, "module": generated_layer(rules), "Rules.layer": rules.layer()}
        for kind, x in inputs(data, name):
            clone = seconds(x.clone)
            times = {
                label: (seconds(lambda: layer(x)), seconds(with_backward(layer, x)))  # noqa: B023
                for label, layer in layers.items()
            }
            cells = (f"{1e6 * one:.0f} / {1e6 * both:.0f}" for one, both in times.values())
            print_row(name, kind, len(x), f"{1e6 * clone:.1f}", *cells)
            for label in ("module", "Rules.layer"):
                ratios = [a / b for a, b in zip(times["PiShield"], times[label], strict=True)]
                clones = times[label][0] / clone if len(x) == 10_000 else 0
                speedups[label, "botnet" if name == "botnet" else kind].append((*ratios, clones))
    print("\nTimes PiShield's speed: geometric mean (least).")
    print_header("layer", "rows", "forward", "with backward", "clones at 10,000 rows, most")
    for (label, kind), cases in sorted(speedups.items()):
        *ratios, clones = zip(*cases, strict=True)
        cells = (f"{statistics.geometric_mean(each):.1f} ({min(each):.1f})" for each in ratios)
        print_row(label, kind, *cells, f"{max(clones):.1f}" if max(clones) else "")


if __name__ == "__main__":
    main()
