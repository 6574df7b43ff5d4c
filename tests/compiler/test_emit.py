import ast
import os
import subprocess
import sys
from collections import Counter

import pytest
import torch

import cdgmc
from tests.backends import load_module

RULES = 'category s: "a", "b"\ninteger n\nif s == "a" then t == n + x\nx <= 3*t or x > y\nt >= 0.5'


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_module_stands_alone(tmp_path):
    (tmp_path / "layer.py").write_text(cdgmc.compile("a >= b").to_python(), encoding="utf-8")
    code = (
        "import sys; sys.modules['cdgmc'] = None; import layer, torch; "
        "print(layer.ConstraintLayer()(torch.tensor([1., 2.])).tolist())"
    )
    assert python(code, cwd=tmp_path) == "[2.0, 2.0]\n"


def test_it_imports_only_torch_and_the_standard_library_and_its_names_do_not_clash():
    tree = ast.parse(cdgmc.compile(RULES).to_python())
    imported = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    imported |= {n.names[0].name for n in ast.walk(tree) if isinstance(n, ast.Import)}
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"torch"}
    names = Counter(node.name for node in tree.body if hasattr(node, "name"))
    for target in (node.targets[0] for node in tree.body if isinstance(node, ast.Assign)):
        names.update(each.id for each in ast.walk(target) if isinstance(each, ast.Name))
    assert max(names.values()) == 1


def test_the_same_rules_give_the_same_text():
    code = f"import cdgmc; print(cdgmc.compile({RULES!r}).to_python())"
    texts = {python(code, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}
    assert len(texts) == 1


def test_comments_tie_steps_to_rules():
    text = cdgmc.compile("order a, b\nb - a >= 10\n2*b <= 8").to_python()
    assert "# b >= a + 10, from line 2: b - a >= 10" in text
    assert "# a <= -6, so that lines 2, 3 can be met later" in text


@pytest.mark.parametrize("name", ['"""; raise SystemExit #', "a\\", "x\x0c\u2028\x00y", "{0}%s'"])
def test_names_and_labels_stay_text(name):
    label = name.replace("\\", "\\\\").replace('"', '\\"')
    module = load_module(
        f'category c: "{label}", "z"\n"{label}": if c == "{label}" then `{name}` >= 1'
    )
    assert ["c", name] == module.COLUMNS
    assert module.ConstraintLayer()(torch.zeros(2)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("rules", "message"), [("a >= 2020-01-01", "declare `date a`"), ('s == "a"', "category s:")]
)
def test_a_tensor_needs_dates_and_categories_declared(rules, message):
    with pytest.raises(cdgmc.RuleError, match=message):
        cdgmc.compile(rules).to_python()


def test_missing_codes_in_a_module_are_pointed_out():
    with pytest.warns(cdgmc.CdgmcWarning, match="tables only"):
        cdgmc.compile("missing -7 in a\na >= 0").to_python()
