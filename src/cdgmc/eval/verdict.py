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
    found = [*_copying(results["privacy"], results["rows"])]
    for topic, words in (("rules", _rules), ("detection", _detection), ("utility", _utility)):
        if results[topic]:
            found.append(Finding(topic, *words(results[topic])))
    found += _columns(results["fidelity"])
    found += [Finding(topic, "unmeasured", text) for topic, text in results["unmeasured"].items()]
    return verdict_of(found)


def verdict_of(found: list[Finding]) -> dict[str, Any]:
    """A sentence, and the findings from the worst on."""
    found = sorted(found, key=lambda each: _LEVELS.index(each.level))
    topics = ", ".join(dict.fromkeys(each.topic for each in found if each.level == found[0].level))
    summary = {"bad": f"Problems found: {topics}.", "caution": f"Use with care: see {topics}."}
    return {
        "summary": summary.get(found[0].level, "No problem found in what was measured."),
        "findings": [each._asdict() for each in found],
    }


def describe(verdict: Section) -> str:
    lines = [f"  {each['level']:<10}  {each['text']}" for each in verdict["findings"]]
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
    fake, real = (utility[each]["families"]["xgboost"][score] for each in ("synthetic", "real"))
    text = (
        f"Predicting {utility['target']!r} on real rows, XGBoost reaches an "
        f"{'AUC' if score == 'auc' else 'explained variance'} of {fake:.3f} when trained on "
        f"synthetic rows and {real:.3f} when trained on real ones."
    )
    loss = (real - fake) * (2 if score == "auc" else 1)
    return "bad" if loss > 0.3 else "caution" if loss > 0.1 else "good", text


def _columns(fidelity: Section) -> Iterator[Finding]:
    columns = fidelity["columns"]
    if far := [name for name, each in columns.items() if each["jensen_shannon"] > 0.3]:
        names = ", ".join(map(repr, far[:5])) + (" and more" if far[5:] else "")
        text = (
            f"{len(far)} of {len(columns)} columns are distributed unlike the real ones: {names}."
        )
        yield Finding("fidelity", "caution", text)


def _copying(privacy: Section, rows: Section) -> Iterator[Finding]:
    signs = []
    copies, usual = privacy["exact_copy_share"], privacy["holdout_exact_copy_share"]
    beside = "of holdout rows are"
    if usual is None:
        usual, beside = privacy["real_duplicate_share"], "of real rows repeat another"
    count = min(rows["synthetic"], rows["holdout"] or rows["real"])
    if copies > usual + 3 * (2 * usual * (1 - usual) / count) ** 0.5 + 0.001:
        signs.append(
            f"{copies:.1%} of synthetic rows are exact copies, where {usual:.1%} {beside}."
        )
    closer = privacy["closer_to_training_share"]
    if closer is not None and closer > max(0.55, 0.5 + 1.5 / privacy["compared_rows"] ** 0.5):
        signs.append(f"{closer:.0%} of synthetic rows are closer to training than to the holdout.")
    risk, fresh = privacy["at_risk_share"], privacy["holdout_at_risk_share"]
    if risk > (0.9 if fresh is None else fresh + 0.1 + 2 / count**0.5):
        among = "" if fresh is None else f", against {fresh:.0%} of holdout rows"
        signs.append(f"{risk:.0%} of synthetic rows lie unusually near one real row{among}.")
    yield from (Finding("copying", "bad", sign) for sign in signs)
    for name, share in privacy["reused_identifiers"].items():
        if share:
            text = (
                f"{share:.1%} of the cells in {name!r}, an identifier or free text, are real ones."
            )
            signs.append(text)
            yield Finding("copying", "caution", text)
    if not signs:
        text = f"No sign of copying; {copies:.1%} of synthetic rows equal a real row."
        yield Finding("copying", "good", f"{text} This is not proof of privacy.")
