"""Refuses a spec whose keys do not fit together, such as a template with a name that nothing defines."""

import re
from collections.abc import Collection, Mapping

from autotune.core.errors import InputError, naming, unknown_name
from autotune.core.job import Machine
from autotune.space.expressions import expression
from autotune.space.knobs import condition_of
from autotune.workloads import config_files, templates
from autotune.workloads.servers import server_formulas
from autotune.workloads.spec import Spec
from autotune.workloads.templates import PLACE_NAMES, Template

_MACHINE_NAMES = tuple(Machine("", 1).variables)


def check_names(spec: Spec, texts: Mapping[str, Template], varying: Collection[str]) -> None:
    """Refuses unknown or double names. `texts` are the templates; `varying` names follow from the knobs."""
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
    for key, template in texts.items():
        with naming(key):
            templates.check_names(template, [*known, *set(varying).difference(known), *PLACE_NAMES])
            if spec.shell:
                templates.check_can_be_joined(template)
            if key in ("run", "build") or key.endswith(".command"):
                if not spec.shell:
                    templates.check_needs_no_shell(template)
                elif not template:
                    raise InputError("the command is empty")
    for name, knob in spec.knobs.items():
        if isinstance(knob, dict) and "flag" in knob:
            with naming(f"knobs.{name}"):
                templates.split(str(knob["flag"]))
    _check_list_inputs(spec, texts)
    _check_setup(spec, varying)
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


def _check_setup(spec: Spec, varying: Collection[str]) -> None:
    unknown = {*varying, *PLACE_NAMES} - {"work_dir", "python"} - spec.inputs.keys()
    for key, template in (("setup", spec.setup), ("teardown", spec.teardown)):
        if names := sorted(templates.names_in(template or "") & unknown):
            raise InputError(
                f"{key}: it runs once for all trials, so {{{names[0]}}} has no value; use `prepare`"
            )


def check_files(spec: Spec, file_templates: Mapping[str, str]) -> None:
    conditions = {name: condition_of(knob) for name, knob in spec.knobs.items()}
    for text in file_templates.values():
        config_files.check_lines(text, conditions)
        for name in config_files.names_in(text):
            for value in spec.knobs[name] if isinstance(spec.knobs.get(name), list) else ():
                config_files.one_line(name, value)


def _check_list_inputs(spec: Spec, texts: Mapping[str, Template]) -> None:
    """Refuses `{name}` for an input that is a list, which was probably meant as values to sweep over."""
    joined = " ".join(map(str, texts.values()))
    for name, item in spec.inputs.items():
        if isinstance(item.default, list) and re.search(rf"(?<!{{){{{name}}}", joined):
            raise InputError(
                f"inputs.{name}: an input has one value, not a list. To tune it, move it to [knobs]; "
                f"to choose with --input, write {name} = {{ default = ..., choices = [...] }}; "
                f"to pass every item, write {{*{name}}} in the command"
            )
