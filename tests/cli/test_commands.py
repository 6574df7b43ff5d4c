import json
import subprocess
import sys
from pathlib import Path

import pytest

import cdgmc
from cdgmc.cli.main import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("r.cdg").write_text("# ranges\nhi >= lo\n0 <= lo <= 9\n")
    Path("d.csv").write_text("lo,hi\n1,2\n5,1\n,1\n")


def run(command):
    return main(command.split())


def test_compile_and_explain(capsys):
    assert run("compile r.cdg -o layer.py --order hi,lo") == 0
    assert (
        Path("layer.py").read_text() == cdgmc.compile_file("r.cdg", order=["hi", "lo"]).to_python()
    )
    assert run("explain r.cdg") == 0
    assert "hi >= lo    [line 2]" in capsys.readouterr().out


def test_check_then_repair(capsys):
    assert run("check r.cdg d.csv --json") == 1
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("rows", "violating_rows", "cvr", "cvc")] == [3, 1, 1 / 3, 0.5]
    assert report["rules"][0] == {
        "line": 2,
        "text": "hi >= lo",
        "violations": 1,
        "skipped": 1,
        "ties": 0,
        "failing_rows": [2],
    }
    assert run("repair r.cdg d.csv -o out.csv") == 0
    assert "1 of 3 rows changed" in capsys.readouterr().out
    assert run("check r.cdg out.csv") == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compile none.cdg -o out.csv", "cannot read none.cdg"),
        ("compile d.csv -o out.csv", "d.csv:1:3: error"),
        ("compile r.cdg -o r.cdg", "would overwrite"),
        ("compile r.cdg -o none/layer.py", "cannot write none/layer.py"),
        ("check r.cdg none.csv", "cannot read none.csv"),
        ("check r.cdg r.cdg", "must end in"),
        ("repair r.cdg d.csv -o d.csv", "would overwrite"),
    ],
)
def test_a_failure_is_a_message_and_status_2(capsys, command, message):
    Path("out.csv").write_text("earlier")
    assert run(command) == 2
    assert message in capsys.readouterr().err
    assert Path("out.csv").read_text() == "earlier"


def test_version(capsys):
    with pytest.raises(SystemExit):
        run("--version")
    assert capsys.readouterr().out == f"cdgmc {cdgmc.__version__}\n"


def test_rules_and_tables_need_no_torch():
    commands = [
        "compile r.cdg -o l.py",
        "explain r.cdg",
        "check r.cdg d.csv",
        "repair r.cdg d.csv -o o.csv",
    ]
    code = f"import sys; from cdgmc.cli.main import main\nfor c in {commands}: main(c.split())\n"
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)
