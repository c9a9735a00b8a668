"""Refuses a spec whose keys do not fit together, such as a template with a name that nothing defines."""

import re
from typing import TYPE_CHECKING

from autotune.core.errors import InputError, naming, unknown_name
from autotune.core.job import Machine
from autotune.space.expressions import expression
from autotune.space.knobs import condition_of
from autotune.workloads import config_files, templates
from autotune.workloads.servers import server_formulas
from autotune.workloads.templates import PLACE_NAMES

if TYPE_CHECKING:
    from autotune.workloads.workload import Workload

_MACHINE_NAMES = tuple(Machine("", 1).variables)


def check_names(workload: "Workload") -> None:
    spec = workload.spec
    for name in [*spec.knobs, *spec.inputs, *spec.derived]:
        if sum(name in names for names in (spec.knobs, spec.inputs, spec.derived)) > 1:
            raise InputError(f"{name!r} is in more than one of [knobs], [inputs] and [derived]; keep one")
    known = [*spec.knobs, *spec.inputs, *_MACHINE_NAMES]
    for name, text in spec.derived.items():
        with naming(f"derived.{name}"):
            expression(text).check_names(known)
        known.append(name)
    formulas = [("constraints", text) for text in spec.constraints] + [("ranks", spec.ranks or "1")]
    formulas += [(f"resources.{key}", text) for key, text in spec.resources if text is not None]
    formulas += (
        [("verify.rtol", spec.verify.rtol or "0"), ("verify.atol", spec.verify.atol)] if spec.verify else []
    )
    for key, text in formulas + server_formulas(spec):
        with naming(key):
            expression(text).check_names(known)
    for key, template in workload.templates():
        with naming(key):
            templates.check_names(template, [*known, *workload.varying.difference(known), *PLACE_NAMES])
            if key in ("run", "build") or key.endswith(".command"):
                if not spec.shell:
                    templates.check_needs_no_shell(template)
                elif not template:
                    raise InputError("the command is empty")
    for name, flag in workload.flags.items():
        with naming(f"knobs.{name}"):
            templates.split(str(flag))
    _check_list_inputs(workload)
    _check_setup_and_files(workload)
    for name in spec.env:
        if not name or "=" in name:
            raise InputError(f"env: {name!r} cannot be the name of a variable")
    for table, names in (
        ("default", spec.default),
        ("aliases", [key.split("=")[0] for key in spec.aliases]),
    ):
        for name in names:
            if name not in spec.knobs:
                raise InputError(f"{table}: {unknown_name('knob', name, spec.knobs)}")
    with naming("objective"):
        workload.objective.check_names(workload.metric_names, [*spec.knobs, *spec.inputs])


def _check_setup_and_files(workload: "Workload") -> None:
    spec = workload.spec
    varying = {*workload.varying, *PLACE_NAMES} - {"work_dir", "python"} - spec.inputs.keys()
    for key, template in (("setup", spec.setup), ("teardown", spec.teardown)):
        if names := sorted(templates.names_in(template or "") & varying):
            raise InputError(
                f"{key}: it runs once for all trials, so {{{names[0]}}} has no value; use `prepare`"
            )
    conditions = {name: condition_of(knob) for name, knob in spec.knobs.items()}
    for text in workload.file_templates.values():
        config_files.check_lines(text, conditions)
        for name in config_files.names_in(text):
            for value in spec.knobs[name] if isinstance(spec.knobs.get(name), list) else ():
                config_files.one_line(name, value)


def _check_list_inputs(workload: "Workload") -> None:
    """A list is one value, for a function or `{*name}`. It is easily taken for values to sweep over."""
    texts = " ".join(str(text) for _, text in workload.templates())
    for name, item in workload.spec.inputs.items():
        if isinstance(item.default, list) and re.search(rf"(?<!{{){{{name}}}", texts):
            raise InputError(
                f"inputs.{name}: an input has one value, not a list. To tune it, move it to [knobs]; "
                f"to choose with --input, write {name} = {{ default = ..., choices = [...] }}; "
                f"to pass every item, write {{*{name}}} in the command"
            )
