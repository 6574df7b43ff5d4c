"""The command as a process: its exit status, its streams and its signals."""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import cdgmc

# Announces that the command has come so far, and waits there.
PAUSE = """
import os, sys, time
def pause(*_):
    os.write(1, b"paused\\n")
    keep_busy()
def keep_busy():
    for _ in range(6000):
        time.sleep(0.01)
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("r.cdg").write_text("Δ >= lo\n", "utf-8")
    Path("good.csv").write_text("lo,Δ\n1,2\n", "utf-8")
    Path("bad.csv").write_text("lo,Δ\n1,2\n5,1\n", "utf-8")


@contextmanager
def started(command, prelude="", **options):
    """In a process group of its own, as a shell starts it."""
    defaults = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    defaults += "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
    code = f"{defaults}{PAUSE}{prelude}\nfrom cdgmc.cli.main import main\nsys.exit(main())"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0} | options
    arguments = [sys.executable, "-c", code, *command.split()]
    with subprocess.Popen(arguments, process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def outcome(process):
    """Returns only when every process that shares the pipes has ended."""
    out, err = process.communicate(timeout=50)
    return process.returncode, (out or b"").decode("cp1252"), (err or b"").decode("cp1252")


def run(command, prelude="", **options):
    with started(command, prelude, **options) as process:
        return outcome(process)


def wait_for_pause(process):
    assert select.select([process.stdout], [], [], 120)[0]
    assert process.stdout.readline() == b"paused\n"


def on_import(module, action):
    return f"""
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            {action}
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize("kind", ["KeyError", "BaseException"])
def test_a_fault_is_status_2_and_one_line_without_the_cell(kind):
    prelude = f"import cdgmc.rules\ndef fail(*_, **__): raise {kind}('Ada Byron')\n"
    status, out, err = run("check r.cdg good.csv", prelude + "cdgmc.rules.Rules.check = fail")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "Ada" not in err
    for part in ("a fault in cdgmc", kind, "cli/table_commands.py:", cdgmc.__version__):
        assert part in err


@pytest.mark.parametrize("module", ["z3", "numba"])
def test_a_broken_installation_is_status_2(module):
    status, _, err = run("check r.cdg good.csv", on_import(module, "raise ImportError('no lib')"))
    assert (status, err.count("\n")) == (2, 1)
    assert "ImportError('no lib')" in err


def test_running_out_of_memory_is_no_fault():
    outcome = run("check r.cdg good.csv", on_import("numba", "raise MemoryError"))
    assert outcome == (2, "", "error: there is not enough memory\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_a_stream_is_status_2():
    with Path("/dev/full").open("w") as full:
        for command in ("check r.cdg bad.csv", "--help"):
            message = "error: cannot write to standard output: No space left on device\n"
            assert run(command, stdout=full) == (2, "", message)
        assert run("explain none.cdg", stderr=full)[0] == 2


def test_closed_streams():
    without_out, without_err = ({"preexec_fn": lambda n=n: os.close(n)} for n in (1, 2))
    message = "error: cannot write to standard output: it is closed\n"
    assert run("compile r.cdg", **without_out) == (2, "", message)
    assert run("compile r.cdg -o layer.py", **without_out) == (0, "", "")
    assert run("explain none.cdg", **without_err) == (2, "", "")


def test_a_reader_that_has_left_is_status_141():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert run("explain r.cdg", stdout=pipe) == (141, "", "")


def test_a_name_that_the_streams_cannot_spell_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    status, out, err = run("explain r.cdg")
    assert (status, err) == (0, "") and r"\u0394" in out
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    status, out, err = run("check r.cdg bad.csv")
    assert (status, err) == (1, "") and r"\u0394" in out
    assert json.loads(run("check r.cdg bad.csv --json")[1])["rules"][0]["text"] == "Δ >= lo"
    status, _, err = run("explain Δ.cdg")
    assert status == 2 and r"cannot read \u0394.cdg" in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_partial_file(number):
    cdgmc.compile_file("r.cdg").repair_file("bad.csv", "out.csv")  # fills the kernel's cache
    Path("out.csv").write_text("earlier")
    before = set(Path().iterdir())
    with started("repair r.cdg bad.csv -o out.csv --rejects x.csv", "os.fsync = pause") as process:
        wait_for_pause(process)
        assert set(Path().iterdir()) > before
        process.send_signal(number)
        assert outcome(process) == (128 + number, "", "")
    assert set(Path().iterdir()) == before
    assert Path("out.csv").read_text() == "earlier"


def test_nohup_is_respected():
    hang_up = on_import("numba", "signal.raise_signal(signal.SIGHUP)")
    assert run("check r.cdg good.csv", f"signal.signal(1, signal.SIG_IGN){hang_up}")[0] == 0


@pytest.mark.parametrize("module", ["z3", "numba"])
def test_ctrl_c_during_an_import(module):
    prelude = on_import(module, "signal.raise_signal(signal.SIGINT)")
    assert run("check r.cdg good.csv", prelude) == (130, "", "")


def test_ctrl_c_during_a_scan():
    prelude = """
import threading, numba, numpy
import cdgmc.cli.table_commands as commands
from cdgmc.tables.formats.csv.scanning import scan
def check(_):
    arguments = numpy.frombuffer(b"1,2\\n" * 4_000_000, "u1"), ord(","), True
    scan.compile(tuple(map(numba.typeof, arguments)))
    threading.Timer(0.005, os.kill, [os.getpid(), signal.SIGINT]).start()
    starts, lines = scan(*arguments)
    keep_busy()
commands._check = check
"""
    assert run("check r.cdg bad.csv", prelude) == (130, "", "")


def test_a_signal_that_lands_in_a_destructor_is_not_lost():
    prelude = "class Doomed:\n    def __del__(self): signal.raise_signal(signal.SIGTERM)"
    prelude += on_import("numba", "Doomed(); keep_busy()")
    assert run("check r.cdg good.csv", prelude) == (143, "", "")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_the_command(number):
    # Three workers for two jobs: the one that never gets a job must end too.
    prelude = """
import cdgmc.cli.evaluation_commands as commands
from cdgmc.studies.runner import Task, run_tasks
commands._study = lambda _: run_tasks([Task({"n": n}, pause) for n in range(2)], "out", 3, None)
"""
    with started("study study.toml -o out", prelude) as process:
        wait_for_pause(process)
        wait_for_pause(process)
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        status, _, err = outcome(process)
    assert status == (-number if number == signal.SIGKILL else 128 + number)
    assert number == signal.SIGKILL or err == ""
