"""Finds what a spec gives that has no effect. The job can run all the same, so these are warnings."""

import re
from collections.abc import Iterator

from autotune.core.values import is_number
from autotune.workloads import config_files, inactive, templates
from autotune.workloads.workload import FLAGS_ON, Workload


def without_effect(workload: Workload) -> Iterator[str]:
    spec = workload.spec
    if spec.function and spec.shell and not spec.build:
        yield "`shell` has no effect on a function"
    load = spec.load
    if load and load.command and not load.tool and "max_failed_share" in load.model_fields_set:
        yield "`load.max_failed_share` has no effect without `tool`, which counts the failed requests"
    for name, item in spec.inputs.items():
        has_bounds = item.low is not None or item.high is not None
        is_numeric = is_number(item.default) or (item.default is None and not item.path)
        if has_bounds and (item.choices is not None or not is_numeric):
            yield f"`low` and `high` have no effect on the input {name}: they are for a free number"
        if item.path and (item.choices is not None or not isinstance(item.default, str | None)):
            yield f"`path` has no effect on the input {name}: it is for text without `choices`"
    # A function is handed the knobs and inputs. A single input may be there only to tell jobs apart.
    lists = [name for name, item in spec.inputs.items() if isinstance(item.default, list)]
    knobs = [name for name, values in spec.knobs.items() if not isinstance(values, list) or len(values) > 1]
    names = [*spec.derived] if spec.function else [*knobs, *lists, *spec.derived]
    read = _names_read(workload)
    for name in names:
        if name not in read:
            yield f"{name} changes nothing: no command, variable or resource has {{{name}}}"
    for key, template in workload.templates():
        for option, word in inactive.doubtful_options(template, workload.conditional - workload.flags.keys()):
            yield (
                f"{key}: `{option}` is left out with `{word}` where that is inactive. If it is not "
                f"that word's option, move it; if it is, `{option}={word}` says so"
            )


def _names_read(workload: Workload) -> set[str]:
    spec = workload.spec
    in_templates = set().union(*(templates.names_in(text) for _, text in workload.templates()))
    in_templates |= {
        name for text in workload.file_templates.values() for name in config_files.names_in(text)
    }
    in_templates |= workload.flags.keys() if FLAGS_ON in in_templates else set()
    formulas = [*spec.derived.values(), *spec.constraints, spec.ranks, *spec.objective.limits]
    formulas += [
        str(text) for section in (spec.resources, spec.verify, spec.load) for _, text in section or ()
    ]
    formulas += [str(knob | {"flag": ""}) for knob in spec.knobs.values() if isinstance(knob, dict)]
    return in_templates | set(re.findall(r"\w+", " ".join(filter(None, formulas))))
