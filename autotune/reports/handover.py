"""A job's answer in the forms that `best --format` gives: for a pull request, and for a deployment."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from autotune.core.errors import InputError
from autotune.core.job import Machine
from autotune.core.secrets import masked
from autotune.core.values import Config, describe_config, format_config, format_metric, format_value, plain
from autotune.jobs.jobs import OpenJob
from autotune.measure.machine import this_machine
from autotune.reports import markdown
from autotune.reports.effect_words import EFFECT_HEADINGS, EFFECTS_TITLE, effect_cells, effects_in_a_sentence
from autotune.reports.labels import metric_name
from autotune.reports.verdict_words import conclusion, evidence, remarks, search_words, verification
from autotune.stats.points import Point
from autotune.stats.verdict import Verdict
from autotune.workloads import templates


def machine_words(machine: Machine) -> str:
    parts = [f"{machine.cores} cores" + (f" of {machine.cpu_model}" if machine.cpu_model else "")]
    if machine.memory_gb:
        parts.append(f"{machine.memory_gb:g} GB")
    if machine.gpus:
        parts.append(f"{machine.gpus} x {machine.gpu_model}")
    if machine.neuron_cores:
        parts.append(f"{machine.neuron_cores} Neuron cores")
    return f"{machine.name} ({', '.join(parts)})"


def as_markdown(job: OpenJob, verdict: Verdict) -> str:
    """The winner, its evidence, its effects and the machine."""
    inputs = f" with {markdown.code(format_config(job.job.inputs))}" if job.job.inputs else ""
    effects = markdown.text(effects_in_a_sentence(verdict))
    if verdict.effects and not effects:
        cells = map(effect_cells, verdict.effects)
        rows = ([*map(markdown.code_cell, row[:3]), *map(markdown.text, row[3:])] for row in cells)
        effects = markdown.document(EFFECTS_TITLE, markdown.table(EFFECT_HEADINGS, rows))
    commands = [job.launch_line(point.run.config) for point in verdict.points]
    language = "python" if job.workload and job.workload.kind == "function" else "sh"
    notes = [*remarks(verdict), verification(verdict), search_words(verdict)]
    notes += [f"Warning: {warning}" for warning in verdict.warnings]
    machine = (
        machine_words(job.machine) if job.machine and job.machine.name == job.job.machine else job.job.machine
    )
    notes += [f"Objective: {verdict.objective}.", f"Measured on {machine}."]
    return markdown.document(
        f"### Tuning {markdown.code(job.job.workload)}{inputs}",
        f"**{markdown.text(conclusion(verdict, naming_it=False))}**",
        _points_table(verdict),
        effects,
        markdown.block("\n".join(filter(None, commands)), language) if any(commands) else "",
        "\n".join(f"- {markdown.text(note)}" for note in notes if note),
    )


def _points_table(verdict: Verdict) -> str:
    objective = verdict.objective
    named: list[tuple[str, Point]] = [
        (str(number) if verdict.frontier else "best", point) for number, point in enumerate(verdict.points, 1)
    ]
    baseline = verdict.baseline
    if (
        baseline
        and objective.measured(baseline.run)
        and all(p.run.config != baseline.run.config for _, p in named)
    ):
        named.append((verdict.baseline_name.removeprefix("the "), baseline))
    read = objective.names & verdict.points[0].run.metrics.keys()
    metrics = [*objective.metrics, *sorted(read.difference(objective.metrics))]
    rows = []
    for name, point in named:
        run = point.run
        values = [format_metric(each, run.metrics[each]) if each in run.metrics else "" for each in metrics]
        config = markdown.code_cell(describe_config(run.config, verdict.default))
        rows.append([name, config, *values, evidence(point, objective.metric)])
    return markdown.table(
        ["", "configuration", *(markdown.text(metric_name(each)) for each in metrics), ""], rows
    )


def as_env(job: OpenJob, config: Config) -> str:
    """A variable for each knob; then those of the spec's own variables that the knobs set."""
    variables: dict[str, str] = {}
    for knob, value in config.items():
        name = re.sub(r"[^A-Za-z0-9_]|^(?=\d)", "_", knob)
        if name in variables:
            raise InputError(f"--format env: two knobs would both be the variable {name}; use --format toml")
        variables[name] = format_value(value)
    variables |= _variables_set_by(config, job)
    return "\n".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())


def _variables_set_by(config: Config, job: OpenJob) -> Mapping[str, str]:
    workload = job.workload
    if workload is None:
        return {}
    values = workload.placeholders(config, job.job.inputs, job.machine or this_machine())
    texts = {
        name: text
        for name, text in workload.spec.env.items()
        if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)
        and templates.names_in(text) & workload.varying
        and not (templates.names_in(text) - values.keys()) & set(templates.PLACE_NAMES)
    }
    return masked(templates.filled_env(texts, values))


def as_toml(config: Config) -> str:
    return "\n".join(_toml_pair(knob, value) for knob, value in config.items())


def _toml_pair(name: str, value: Any) -> str:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml_text(name)
    return f"{key} = {_toml_value(name, plain(value))}"


def _toml_value(name: str, value: Any) -> str:
    if value is None:
        raise InputError(f"--format toml: {name} holds None, which TOML cannot; use --json")
    if isinstance(value, bool):
        return format_value(value)
    if isinstance(value, int):
        return repr(int(value))
    if isinstance(value, float):
        return repr(float(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(_toml_value(name, item) for item in value)}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(_toml_pair(str(key), item) for key, item in value.items())} }}"
    return _toml_text(str(value))


def _toml_text(text: str) -> str:
    """JSON's escapes are TOML's too. Control characters get one, so that none reaches a terminal."""
    return re.sub(
        r"[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False)
    )
