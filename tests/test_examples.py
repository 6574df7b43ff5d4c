"""Every example, and every command of the README and the tutorial."""

import os
import re
import runpy
import shlex
from pathlib import Path

import pytest

from cdgmc.cli.main import main
from cdgmc.studies.design import read_design

ROOT = Path(__file__).parents[1]
PRINTS = {
    "demo.py": "Real rows that break a rule: 0.*it moves 0.*still break a rule: 0",
    "own_model.py": "^0 of 1000 rows break a rule",
    "guardrail.py": r"rule: [1-9]\d+\nAfter the repair: 0",
    "private.py": "epsilon 3.0.*break a rule: 0",
    "on_dask.py": "^0 of 100,000",
    "make_tables.py": "^$",
}


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example))
    assert re.search(PRINTS[example.name], capsys.readouterr().out, re.DOTALL)


def test_the_papers_study_has_all_its_cells():
    tables = read_design(ROOT / "examples/paper_study.toml")
    assert [sum(len(fit.modes) for fit in table.fits) for table in tables] == [90, 36, 36]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_commands(page, tmp_path, monkeypatch):
    """A `console` block installs and tests, which is what runs this."""
    monkeypatch.chdir(tmp_path)
    for language, block in re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "python":
            exec(block, {})
        for line in block.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "python":
                runpy.run_path(str(ROOT / arguments[0]))
            else:
                assert (main(arguments) if program == "cdgmc" else os.system(line)) == 0, line
    assert "No synthetic row breaks a rule" in (tmp_path / "report.html").read_text()
