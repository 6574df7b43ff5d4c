"""What the benchmarks share."""

import argparse
import statistics
import subprocess
import sys
import time
import types
from pathlib import Path


def data_folder(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real tables")
    return parser.parse_args().data


def seconds(call, budget=0.15, least=5):
    """The median time of a call, after two calls to warm up."""
    call()
    call()
    times = []
    stop = time.perf_counter() + budget
    while len(times) < least or time.perf_counter() < stop:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command(*arguments):
    """Run Python in a process of its own. Returns seconds, peak megabytes and the exit status."""
    # A child starts with its parent's peak memory, so a small parent stands between.
    code = (
        "import resource, subprocess as s, sys, time; start = time.perf_counter(); "
        "status = s.run(sys.argv[1:], capture_output=True).returncode; print(time.perf_counter() "
        "- start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10, status)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, sys.executable, *arguments])
    elapsed, megabytes, status = output.split()
    return float(elapsed), int(megabytes), int(status)


def generated_layer(rules, columns=None):
    module = types.ModuleType("layer")
    exec(rules.to_python(), module.__dict__)
    return module.ConstraintLayer(columns)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|" + "---|" * len(names))
