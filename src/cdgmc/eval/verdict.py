"""The measures in plain words. docs/evaluation.md lists the thresholds."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cdgmc.eval.utility import headline
from cdgmc.grammar.source import printable

Section = Mapping[str, Any]

_LEVELS = ("bad", "caution", "good", "unmeasured")


class Finding(NamedTuple):
    topic: str
    level: str
    text: str


def judge(results: Mapping[str, Any]) -> dict[str, Any]:
    found = _copying(results["privacy"], results["rows"])
    for topic, words in (("rules", _rules), ("detection", _detection), ("utility", _utility)):
        if results[topic]:
            found.append(Finding(topic, *words(results[topic])))
    found += _columns(
        results["fidelity"], min(results["rows"]["real"], results["rows"]["synthetic"])
    )
    found += [Finding(topic, "unmeasured", text) for topic, text in results["unmeasured"].items()]
    return verdict_of(found)


def verdict_of(found: list[Finding]) -> dict[str, Any]:
    """A sentence, and the findings from the worst on."""
    found = sorted(found, key=lambda finding: _LEVELS.index(finding.level))
    worst = [finding.topic for finding in found if finding.level == found[0].level]
    topics = ", ".join(dict.fromkeys(worst))
    summary = {"bad": f"Problems found: {topics}.", "caution": f"Use with care: see {topics}."}
    return {
        "summary": summary.get(found[0].level, "No problem found in what was measured."),
        "findings": [finding._asdict() for finding in found],
    }


def describe(verdict: Section) -> str:
    lines = [f"  {finding['level']:<10}  {finding['text']}" for finding in verdict["findings"]]
    return "\n".join(map(printable, [verdict["summary"], "", *lines]))


def _rules(rules: Section) -> tuple[str, str]:
    real = f"{rules['real']['cvr']:.2%} of real rows do"
    if not rules["violating_rows"]:
        return "good", f"No synthetic row breaks a rule; {real}."
    broken = f"{rules['violating_rows']:,} synthetic rows ({rules['cvr']:.2%}) break a rule"
    return "bad", f"{broken}; {real}."


def _detection(detection: Section) -> tuple[str, str]:
    auc = detection["xgboost_auc"]
    beyond_chance = auc - 0.5 - 0.8 / detection["rows"] ** 0.5  # two standard errors
    figure = f"(AUC {auc:.2f}, where 0.5 is guessing)"
    if beyond_chance > 0.3:
        return "bad", f"A model easily tells synthetic rows from real ones {figure}."
    if beyond_chance > 0.1:
        return "caution", f"A model can often tell synthetic rows from real ones {figure}."
    if auc < 0.4 - 0.8 / detection["rows"] ** 0.5:
        return "caution", f"A model does worse than guessing, as it does on copied rows {figure}."
    return "good", f"A model can hardly tell synthetic rows from real ones {figure}."


def _utility(utility: Section) -> tuple[str, str]:
    if utility["one_class"]:
        return "bad", f"The target {utility['target']!r} has only one value in the synthetic rows."
    score = headline(utility["task"])
    fake, real = (utility[rows]["families"]["xgboost"][score] for rows in ("synthetic", "real"))
    text = (
        f"Predicting {utility['target']!r} on real rows, XGBoost reaches an "
        f"{'AUC' if score == 'auc' else 'explained variance'} of {fake:.3f} when trained on "
        f"synthetic rows and {real:.3f} when trained on real ones."
    )
    loss = (real - fake) * (2 if score == "auc" else 1) - 1 / utility["test_rows"] ** 0.5
    if loss > 0.3:
        return "bad", text
    return "caution" if loss > 0.1 else "good", text


def _columns(fidelity: Section, rows: int) -> Iterator[Finding]:
    columns = fidelity["columns"]
    far = [name for name in columns if columns[name]["jensen_shannon"] > 0.3 + rows**-0.5]
    if far:
        names = ", ".join(map(repr, far[:5])) + (" and more" if far[5:] else "")
        text = (
            f"{len(far)} of {len(columns)} columns are distributed unlike the real ones: {names}."
        )
        yield Finding("fidelity", "caution", text)


def _copying(privacy: Section, rows: Section) -> list[Finding]:
    signs = [*_exact_copies(privacy, rows), *_near_copies(privacy, rows)]
    for name, share in privacy["reused_identifiers"].items():
        if share:
            text = f"{share:.1%} of the cells in {name!r}, an identifier or free text, are real."
            signs.append(("caution", text))
    copies = privacy["exact_copy_share"]
    text = f"No sign of copying; {copies:.1%} of synthetic rows equal a real row."
    signs = signs or [("good", f"{text} This is not proof of privacy.")]
    return [Finding("copying", *sign) for sign in signs]


def _exact_copies(privacy: Section, rows: Section) -> Iterator[tuple[str, str]]:
    def exceeds(share: float, usual: float, count: int) -> bool:
        return bool(share > usual + 3 * (2 * usual * (1 - usual) / count) ** 0.5 + 0.001)

    usual, beside = privacy["real_duplicate_share"], "of real rows repeat another"
    if (fresh := privacy["holdout_exact_copy_share"]) is not None:
        if exceeds(fresh - 0.05, usual, min(rows["real"], rows["holdout"])):
            yield "caution", f"The holdout is not fresh: {fresh:.0%} of it is in the real table."
        elif fresh > usual:
            usual, beside = fresh, "of holdout rows are"
    if exceeds(copies := privacy["exact_copy_share"], usual, min(rows["real"], rows["synthetic"])):
        yield "bad", f"{copies:.1%} of synthetic rows are exact copies, where {usual:.1%} {beside}."


def _near_copies(privacy: Section, rows: Section) -> Iterator[tuple[str, str]]:
    if (closer := privacy["closer_to_training_share"]) is not None:
        errors = (closer - 0.5) * 2 * privacy["compared_rows"] ** 0.5
        if closer > 0.55 and errors > 2:
            text = f"{closer:.0%} of synthetic rows are closer to training than to the holdout."
            yield "bad" if errors > 3 else "caution", text
    risk, usual = privacy["at_risk_share"], privacy["real_at_risk_share"] or 0.5
    if risk > usual + 0.05 + 2 / min(rows["real"], rows["synthetic"]) ** 0.5:
        text = f"{risk:.0%} of synthetic rows lie unusually near one real row"
        yield "bad", f"{text}, against {usual:.0%} of the real rows themselves."
