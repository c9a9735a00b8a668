"""Which of a spec's knobs its server reads and which only its load, and where a ramp can work."""

from collections.abc import Iterable, Mapping

from autotune.core.errors import InputError, naming
from autotune.space.expressions import expression
from autotune.space.knobs import condition_of, is_ramp
from autotune.workloads import config_files, templates
from autotune.workloads.servers import REQUEST_METRICS, server_formulas
from autotune.workloads.spec import Spec
from autotune.workloads.templates import Template


def readers_of(spec: Spec, texts: Mapping[str, Template], files: Mapping[str, str]) -> dict[str, set[str]]:
    """The names that each key of the spec reads, also through [derived]. `texts` are its templates."""
    readers = {key: templates.names_in(text) for key, text in texts.items()}
    readers |= {f"files.{name}": set(config_files.names_in(text)) for name, text in files.items()}
    formulas = server_formulas(spec)
    formulas += [("load.slo", text) for text in (spec.load.slo if spec.load else ())]
    formulas += [(f"resources.{key}", text) for key, text in spec.resources if text is not None]
    formulas += [("verify", spec.verify.rtol or "0"), ("verify", spec.verify.atol)] if spec.verify else []
    for key, text in formulas:
        readers.setdefault(key, set()).update(expression(text).names)
    flags = {name for name, knob in spec.knobs.items() if isinstance(knob, dict) and "flag" in knob}
    return {
        key: _with_sources(spec, names) | (flags if "flags_on" in names else set())
        for key, names in readers.items()
    }


def _with_sources(spec: Spec, names: Iterable[str]) -> set[str]:
    read = set(names)
    for name in reversed(spec.derived):
        if name in read:
            read |= expression(spec.derived[name]).names
    return read


def is_of_the_load(key: str) -> bool:
    """Whether a key of the spec is read anew for each load. A metric's file is one that the load writes."""
    return key.startswith(("load.", "metrics."))


def check_slo(spec: Spec, known: Iterable[str]) -> None:
    for text in spec.load.slo if spec.load else ():
        with naming("load.slo"):
            expression(text).check_names([*REQUEST_METRICS, *known])
            if not expression(text).names.intersection(REQUEST_METRICS):
                raise InputError(f"{text!r} limits none of {', '.join(REQUEST_METRICS)}")


def check_ramp(spec: Spec, readers: Mapping[str, set[str]], metrics: Iterable[str]) -> None:
    ramps = [name for name, knob in spec.knobs.items() if is_ramp(knob)]
    if not ramps:
        return
    ramp = ramps[0]
    with naming(f"knobs.{ramps[-1]}"):
        if len(ramps) > 1:
            raise InputError(f"a spec has one ramp at most, and {ramp} is one too")
        if spec.server is None:
            raise InputError("a ramp is a level of load on a running server, so it needs a [server] table")
        if ramp in metrics:
            raise InputError(f"a ramp's level is stored with the metrics, and one of them is called {ramp}")
        if ramp in spec.default:
            raise InputError("the default's level is found like any other's; remove it from [default]")
        others = [key for key, names in readers.items() if ramp in names and not is_of_the_load(key)]
        rules = [("constraints", text) for text in spec.constraints]
        rules += [(f"knobs.{name}", condition_of(knob)) for name, knob in spec.knobs.items()]
        for key, rule in rules:
            names = (
                expression(rule).names if isinstance(rule, str) else rule if isinstance(rule, dict) else ()
            )
            others += [key] if ramp in _with_sources(spec, names) else []
        if others:
            raise InputError(
                f"a ramp changes while the server runs, so only [load] may read it, but `{others[0]}` does. "
                "Remove it there, or remove `ramp` to make it an ordinary knob"
            )
        if not any(ramp in names for key, names in readers.items() if key.startswith("load.")):
            raise InputError(
                f'nothing in [load] reads this ramp; add concurrency = "{ramp}", or {{{ramp}}} to its command'
            )
