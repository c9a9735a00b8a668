"""`predict`, `decide` and `learn`: advice from what is recorded. None of them runs a job."""

from typing import TYPE_CHECKING, Any

import typer

from autotune.cli.common import (
    InputOption,
    JsonOption,
    MachineOption,
    SetOption,
    Target,
    parse_pairs,
    print_json,
    print_table,
    say,
)
from autotune.core.decision import Decision
from autotune.core.values import INACTIVE, Config, format_config, format_count, format_metric

if TYPE_CHECKING:
    from autotune.jobs.jobs import OpenJob

_OPTIONS_SHOWN = 10


def _expected(expected: dict[str, Any] | None) -> str:
    if expected is None:
        return "unknown"
    metric = expected["metric"]
    value, low, high = (format_metric(metric, expected[name]) for name in ("estimate", "low", "high"))
    return f"{value}{'' if metric == 'seconds' else ' ' + metric} (90%: {low} to {high})"


def _show_grounds(decision: Decision, meaning: str) -> None:
    say(f"  confidence    {decision.confidence:.0%} {meaning}")
    if decision.expected is not None:
        say(f"  expected      {_expected(decision.expected)}")
    if decision.failure_risk:
        say(f"  failure risk  {decision.failure_risk:.0%}")
    if not decision.familiar:
        say("  unfamiliar    this job is unlike the recorded ones", style="yellow")
    for number, reason in enumerate(decision.reasons):
        say(f"  {'' if number else 'why':14}{reason}")


def _change(start: Config, config: Config) -> str:
    return (
        format_config({n: value for n, value in config.items() if value != start.get(n, INACTIVE)}) or "stop"
    )


def _open(target: str, inputs: list[str] | None, machine: str | None) -> "OpenJob":
    from autotune.jobs.jobs import open_job

    job = open_job(target, parse_pairs(inputs, "--input"), machine)
    if job.objective.several:
        advice = f"this advice is for {job.objective.goals[0]} alone; `sweep` and `best` give the frontier"
        say(f"warning: {advice}", style="yellow", stderr=True)
    return job


def predict(
    target: Target, inputs: InputOption = None, machine: MachineOption = None, json: JsonOption = False
) -> None:
    """Pick a configuration from recorded runs. Runs nothing."""
    from autotune.jobs.answers import prediction

    job = _open(target, inputs, machine)
    decision = prediction(job)
    command = job.launch_line(decision.config)
    if json:
        print_json({**decision.to_json(), "command": command})
        return
    say(job.job, style="dim")
    say(format_config(decision.config), style="bold")
    _show_grounds(decision, "that it is within 5% of the best")
    if decision.runners_up:
        say()
        rows = (
            (format_config(other["config"]), _expected(other["expected"])) for other in decision.runners_up
        )
        print_table(("runners-up", "expected"), rows)
    if command:
        say(f"\n{command}")


def decide(
    target: Target,
    inputs: InputOption = None,
    machine: MachineOption = None,
    values: SetOption = None,
    json: JsonOption = False,
) -> None:
    """Advise the next single change to a configuration, or to stop. Runs nothing."""
    job = _open(target, inputs, machine)
    start = job.space.complete(parse_pairs(values, "--set"))
    decision = job.tuner().decide(start)
    if json:
        print_json(decision.to_json())
        return
    say(f"{job.job}, from {format_config(start)}", style="dim")
    say("stop here" if decision.stop else f"set {_change(start, decision.config)}", style="bold")
    _show_grounds(decision, "that this is a best move")
    say()
    rows = [(_change(start, option["config"]), f"{option['probability']:.0%}") for option in decision.options]
    print_table(("option", "probability"), rows[:_OPTIONS_SHOWN])
    if len(rows) > _OPTIONS_SHOWN:
        say(f"and {len(rows) - _OPTIONS_SHOWN} more; --json lists all")


def _figure(value: float | None, form: str) -> str:
    return "not enough data" if value is None else form.format(value)


def _kept(scores: dict[str, Any], model: str) -> str:
    kept = {"new": f"the new {model} is in use", "old": f"the old {model} is kept: a new one did no better"}
    return kept[scores["kept"]]


def _show_calibration(scores: dict[str, Any], model: str) -> None:
    say(f"  calibration error    {scores['calibration_error']:.3f}; {_kept(scores, model)}")


def show_evaluation(evaluation: dict[str, Any]) -> None:
    say(f"Learned from {format_count(evaluation['jobs'], 'recorded job')}.")
    if picks := evaluation["system1"]:
        recorded = format_count(picks["jobs"], "recorded job")
        say(f"\nSystem 1, on {recorded}, each predicted from others", style="bold")
        say(f"  speed of the pick    {_figure(picks['percent_of_best'], '{:.1f}% of the best')}")
        say(f"  failing picks        {picks['failing_picks']}")
        say(f"  AUROC of confidence  {_figure(picks['auroc'], '{:.2f}')}")
        _show_calibration(picks, "calibration")
    else:
        say("\nSystem 1 is not scored: that needs two jobs of one workload, on other inputs or machines.")
    if steps := evaluation["system2"]:
        held_out = format_count(evaluation["held_out_jobs"], "held-out job")
        say(f"\nSystem 2, on {steps['states']} states of {held_out}", style="bold")
        say(f"  best moves           {steps['best_move_percent']:.1f}%")
        say(f"  failing moves        {steps['failing_moves']}")
        _show_calibration(steps, "step model")
    else:
        say("\nSystem 2 is not scored: no held-out job has runs that differ in one knob.")


def learn(json: JsonOption = False) -> None:
    """Retrain the models on all recorded runs, and score them."""
    from autotune.learning.learn import learn as learn_from
    from autotune.store.store import Store

    evaluation = learn_from(Store())
    (print_json if json else show_evaluation)(evaluation)


def add_commands(app: typer.Typer) -> None:
    for command in (predict, decide, learn):
        app.command()(command)
