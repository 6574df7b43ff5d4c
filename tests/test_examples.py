import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_demo(capsys):
    runpy.run_path(str(EXAMPLES / "demo.py"))
    output = capsys.readouterr().out
    assert "Real rows that break a rule: 0" in output
    assert "Applied again it moves 0." in output
    assert "Rows that still break a rule: 0" in output


def test_own_model(capsys):
    runpy.run_path(str(EXAMPLES / "own_model.py"))
    assert capsys.readouterr().out == "0 of 1000 rows break a rule\n"
