"""Every public class and function says what it takes and gives, with an example that runs."""

import doctest
import inspect

import pytest

import cdgmc
from cdgmc import generators, studies
from cdgmc.compiler.bound import BoundRules
from cdgmc.eval.evaluation import Evaluation
from cdgmc.generators import Encoder, Generator
from cdgmc.grammar.source import RulesContradict, RulesTooLarge
from cdgmc.runtime.frames import Repaired
from cdgmc.runtime.reports import CheckReport, RepairReport, RuleResult

RESULTS = [CheckReport, RuleResult, RepairReport, Repaired, Evaluation]  # that users do not make
EXCEPTIONS = [  # that take no parameters of their own
    *(cdgmc.CdgmcError, cdgmc.DataError, cdgmc.RowError, cdgmc.CdgmcWarning),
    *(RulesContradict, RulesTooLarge),
]
PUBLIC = [
    *(cdgmc.compile, cdgmc.compile_file, cdgmc.load, cdgmc.suggest, cdgmc.evaluate),
    *(cdgmc.Rules, cdgmc.RuleError, BoundRules, studies.audit, studies.run_study),
    *(getattr(generators, name) for name in generators.__all__ if name != "MODELS"),
    *(Encoder.fit, Encoder.activate, Encoder.blank, Encoder.decode),
    *RESULTS,
    *(
        method
        for owner in (cdgmc.Rules, Generator, *RESULTS)
        for name, method in vars(owner).items()
        if inspect.isfunction(method) and not name.startswith(("_", "set_"))
    ),
]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__qualname__)
def test_docstring(public):
    text, signature = inspect.getdoc(public), inspect.signature(public)
    if public not in RESULTS and not (inspect.isclass(public) and "See Also" in text):
        for name in signature.parameters.keys() - {"self"}:
            assert f"\n{name} :" in text or f"\n**{name}" in text, name
    if not inspect.isclass(public) and signature.return_annotation is not None:
        assert "\nReturns\n---" in text
    run_example(public)


@pytest.mark.parametrize("exception", EXCEPTIONS)
def test_an_exception_has_an_example(exception):
    run_example(exception)


def run_example(public):
    text, names = inspect.getdoc(public), dict(vars(inspect.getmodule(public)))
    example = doctest.DocTestParser().get_doctest(text, names, public.__qualname__, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed
