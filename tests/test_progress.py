import io
import re
import sys

import pytest

from cdgmc.generators import TVAE
from cdgmc.studies.runner import Task, run_tasks
from tests.generators.tables import accounts


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown_by_fit(stream, monkeypatch, progress, **options):
    monkeypatch.setattr(sys, "stderr", stream)
    TVAE(epochs=20, batch_size=25, hidden=(8,), progress=progress).fit(accounts(50), **options)
    return stream.getvalue()


def test_a_log_gets_a_few_plain_lines(monkeypatch):
    lines = shown_by_fit(io.StringIO(), monkeypatch, True).split("\n")
    assert lines[0].startswith("read the columns as follows")
    assert lines[1:4] == [
        "  category    status (2)",
        "  date        start, end",
        "  decimal(2)  a, b, c, t, balance",
    ]
    lines = lines[4:]
    assert all(line.isprintable() for line in lines)
    assert [line.split(" ")[0] for line in lines] == ["1", "8", "16", "24", "32", "40", ""]
    assert re.fullmatch(r"40 of 40 steps in [\d:]+, epoch=20, \w+=\S+.*", lines[-2])


def test_a_fit_that_stops_early_says_where(monkeypatch):
    shown = shown_by_fit(io.StringIO(), monkeypatch, True, callback=lambda epoch: epoch.number < 3)
    assert shown.splitlines()[-1].startswith("6 of 40 steps")


@pytest.mark.parametrize("progress", [None, True])
def test_a_terminal_gets_a_bar(monkeypatch, progress):
    shown = shown_by_fit(Terminal(), monkeypatch, progress)
    assert "\r100%" in shown and "epoch=20" in shown and shown[shown.index("\r") :].count("\n") == 1


@pytest.mark.parametrize(("stream", "progress"), [(io.StringIO, None), (Terminal, False)])
def test_silence(monkeypatch, stream, progress):
    assert shown_by_fit(stream(), monkeypatch, progress) == ""


def test_jobs_report_in_the_same_way(tmp_path, capsys):
    jobs = [Task({"number": number}, dict) for number in range(50)]
    run_tasks(jobs, tmp_path, 1, None)
    lines = capsys.readouterr().err.split("\n")
    assert all(line.isprintable() for line in lines)
    assert [line.split(" ")[0] for line in lines] == ["1", "10", "20", "30", "40", "50", ""]
