"""What `compare` found, in words and as Markdown."""

from autotune.core.job import Machine
from autotune.core.values import format_count, format_metric
from autotune.reports import markdown
from autotune.reports.handover import machine_words
from autotune.session.comparing import Compared, Rival
from autotune.stats.points import Point


def headings(compared: Compared) -> list[str]:
    return ["", *compared.objective.metrics, "spread", "speed-up", "95% interval", "verdict"]


def rows(compared: Compared) -> list[list[str]]:
    metrics = compared.objective.metrics

    def figures(point: Point | None) -> list[str]:
        if point is None:
            return [""] * (len(metrics) + 1)
        spread = point.spread.get(metrics[0])
        values = [format_metric(metric, point.run.metrics[metric]) for metric in metrics]
        return [*values, "" if spread is None else f"{spread:.1%}"]

    lines = [[compared.base_name, *figures(compared.base), "", "", "base"]]
    for rival in compared.rivals:
        speedup = rival.speedup
        ratios = (
            [f"{speedup.estimate:.2f}x", f"{speedup.low:.2f} to {speedup.high:.2f}"] if speedup else ["", ""]
        )
        lines.append([rival.name, *figures(rival.point), *ratios, rival.kind])
    return lines


def _percent(share: float) -> str:
    return f"{share:.1%}" if abs(share) < 0.2 else f"{share:.0%}"


def conclusion(compared: Compared, rival: Rival) -> str:
    """In words that follow the rival's name."""
    if rival.problem:
        return f"{rival.problem.rstrip('.')}."
    if rival.detectable is None:
        return "is undecided: it was not timed against the base, or a warning says why that does not count."
    metric = compared.objective.metric
    better, worse = (
        ("faster", "slower") if metric == "seconds" else (f"better in {metric}", f"worse in {metric}")
    )
    evidence = f"from {format_count(rival.pairs, 'interleaved pair')}"
    visible = f"A difference of {_percent(rival.detectable)} would have shown."
    speedup = rival.speedup
    if rival.kind == "no_difference":
        return f"is not measurably different from the base, {evidence}. {visible}"
    if rival.kind == "undecided":
        return (
            f"is undecided, {evidence}: a difference of under {_percent(rival.detectable)} would not have "
            "shown. More --time, a quieter machine or a longer job would help."
        )
    if speedup is None:
        return f"is {better if rival.kind == 'better' else worse} than the base, {evidence}."
    if rival.kind == "better":
        size = f"{speedup.estimate:.2f}x {better}"
        interval = f"{speedup.low:.2f} to {speedup.high:.2f}"
    elif speedup.estimate <= 1 / 2:
        size = f"{1 / speedup.estimate:.2f}x {worse}"
        interval = f"{1 / speedup.high:.2f} to {1 / speedup.low:.2f}"
    else:
        size = f"{_percent(1 / speedup.estimate - 1)} {worse}"
        interval = f"{_percent(1 / speedup.high - 1)} to {_percent(1 / speedup.low - 1)}"
    return f"is {size} than the base (95% interval {interval}, {evidence}). {visible}"


def gate_words(compared: Compared) -> str:
    """Empty without a gate."""
    if compared.tolerance is None:
        return ""
    slowdown = f"a slowdown of over {100 * compared.tolerance:g}%"
    if any(rival.problem for rival in compared.rivals):
        return "Failed, whatever the speed."
    words = {0: f"Passed: {slowdown} was ruled out.", 1: f"Failed: there is {slowdown}."}
    return words.get(compared.exit_status, f"Could not tell whether there is {slowdown}.")


def as_markdown(compared: Compared, machine: Machine) -> str:
    cells = ([markdown.code_cell(name), *map(markdown.text, rest)] for name, *rest in rows(compared))
    findings = []
    for rival in compared.rivals:
        words = markdown.text(f"{conclusion(compared, rival)} {rival.verification}")
        findings.append(f"- {markdown.code(rival.name)} {words}")
    findings += [f"- Warning: {markdown.text(warning)}" for warning in compared.warnings]
    gate = gate_words(compared)
    return markdown.document(
        gate and f"**{markdown.text(gate)}**",
        markdown.table(list(map(markdown.text, headings(compared))), cells),
        "\n".join(findings),
        markdown.text(f"Measured on {machine_words(machine)}."),
    )
