"""The disk cache. These tests also hold Numba to the few private names that it relies on."""

import errno
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import numba
import pytest

import cdgmc
from cdgmc.machine_code import SHARED_SOURCES

PACKAGE = Path(cdgmc.__file__).parent
PROBE = """
from cdgmc.runtime.exact.placing import CONSTANT
from cdgmc.runtime.kernel.masks import WIDTH
from cdgmc.machine_code import compiled

@compiled
def probe(x):
    return x + 1000 * CONSTANT + WIDTH
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Defines a function anew, as a new process would, and tells whether it came from disk."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "probe.py").write_text(PROBE)

    def is_loaded(argument=1):
        probe = runpy.run_path(str(tmp_path / "probe.py"), run_name=__name__)["probe"]
        assert probe(argument) == probe.py_func(argument)
        return bool(probe.stats.cache_hits)

    return is_loaded


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, and the environment that runs it."""
    ignored = shutil.ignore_patterns("*.nb?")
    copy = shutil.copytree(PACKAGE, tmp_path / "site/cdgmc", ignore=ignored)
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return copy, kept | {"PYTHONPATH": str(copy.parent)}


def test_each_signature_is_compiled_once(start):
    assert [start(1), start(0.5), start(1), start(0.5)] == [False, False, True, True]


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:700] + bytes(64 * [0xCC]) + whole[764:],  # still a valid pickle
    ],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_file_is_replaced(start, tmp_path, damage):
    start()
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    assert [start(), start()] == [False, True]


def test_a_full_disk_costs_only_time(start, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert [start(), start()] == [False, False]


def test_an_edit_to_a_constant_takes_effect(installed, tmp_path):
    package, environment = installed
    (tmp_path / "probe.py").write_text(PROBE)
    code = (
        "from probe import probe; print(probe(0) == probe.py_func(0), len(probe.stats.cache_hits))"
    )

    def outcome():
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [outcome(), outcome()] == [["True", "0"], ["True", "1"]]
    for name, edit in [
        ("runtime/kernel/masks.py", "WIDTH"),
        ("runtime/exact/placing.py", "CONSTANT"),
    ]:
        with (package / name).open("a") as file:
            file.write(f"{edit} += 1\n")
        assert outcome() == ["True", "0"]


def test_the_checksum_covers_every_file_that_compiled_code_imports():
    graph, home = grimp.build_graph("cdgmc", cache_dir=None), "cdgmc.machine_code"
    covered = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for pattern in SHARED_SOURCES
        for path in PACKAGE.glob(pattern)
    }
    users = graph.find_modules_that_directly_import(home)
    assert "cdgmc.runtime.kernel.entry" in users
    for user in users:
        assert graph.find_upstream_modules(user) - graph.find_upstream_modules(home) <= covered


def test_check_needs_no_writable_folder(installed, tmp_path):
    package, environment = installed
    # A file in a folder's place stops root too, which permissions do not.
    for folder in (
        package / "runtime/kernel/__pycache__",
        package / "tables/formats/csv/__pycache__",
    ):
        shutil.rmtree(folder, ignore_errors=True)
        folder.touch()
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], os.devnull)
    (tmp_path / "r.cdg").write_text("hi >= lo")
    (tmp_path / "d.csv").write_text("lo,hi\n1,2\n")
    command = [sys.executable, "-m", "cdgmc", "check", "r.cdg", "d.csv"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("0 of 1 ")
    assert not list(tmp_path.rglob("*.nb?"))
