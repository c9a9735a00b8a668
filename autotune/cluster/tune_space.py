"""Between Ray Tune's nested dicts of domains and our flat knobs."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ray import tune
from ray.tune.utils.util import merge_dicts, unflatten_dict

from autotune.core.errors import InputError, naming, unknown_name
from autotune.core.values import Config, key_of
from autotune.jobs.jobs import open_job
from autotune.space.foreign_values import knob_value
from autotune.space.knobs import MOST_VALUES_PER_KNOB, Choice, Knob, is_tune_domain, make_knob, with_condition
from autotune.space.residuals import residual
from autotune.space.space import Space
from autotune.workloads.catalog import Target


def _domain(knob: Knob) -> Any:
    if isinstance(knob, Choice):
        return tune.choice(list(knob.values))
    if knob.step is None:
        return (tune.loguniform if knob.log else tune.uniform)(knob.low, knob.high)
    if knob.step == 1 and isinstance(knob.low, int):
        return (tune.lograndint if knob.log else tune.randint)(knob.low, int(knob.high) + 1)
    # Ray's quantised domains hold only multiples of their step, and these grids start anywhere.
    return tune.choice(list(knob.values))


def param_space(source: Space | Target, inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The knobs of a Space, spec file or workload as Ray Tune domains.

    Domains cannot hold constraints: give the same source to `DualProcessSearcher(space=...)` for those.
    That searcher leaves inactive knobs out. Others give them a value, which `autotune.trainable` ignores.
    """
    space = source if isinstance(source, Space) else open_job(source, inputs).space
    domains = {name: _domain(knob) for name, knob in space.knobs.items()}
    constants = {name: value for name, value in space.constants.items() if name not in space.knobs}
    for name, when in space.conditions.stated.items():
        domains[name].when = residual(when, constants) if isinstance(when, str) else when
    return domains


def _is_grid(value: Any) -> bool:
    return isinstance(value, Mapping) and "grid_search" in value


def _parts(value: Any, name: str) -> list[tuple[Any, str, Any]]:
    """The key, name and value of each thing in a dict or list. A name is the keys so far, joined by `/`."""
    items = value.items() if isinstance(value, Mapping) else enumerate(value)
    return [(key, f"{name}/{key}" if name else str(key), item) for key, item in items]


def _holds_domain(value: Any) -> bool:
    if is_tune_domain(value) or _is_grid(value):
        return True
    items = value.values() if isinstance(value, Mapping) else value
    return isinstance(value, Mapping | list | tuple | set) and any(map(_holds_domain, items))


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    is_branch = isinstance(value, Mapping) or (isinstance(value, list | tuple) and _holds_domain(value))
    if not is_branch or _is_grid(value):
        yield name, value
        return
    for _, inner, item in _parts(value, name):
        yield from _leaves(item, inner)


def _options(value: Any) -> list[Any]:
    return list(value["grid_search"] if _is_grid(value) else getattr(value, "categories", ()))


def _alternatives(value: Any, name: str) -> list[tuple[Any, str, Any]]:
    """For a choice with domains among its options: each option's label, the name of its parts, and itself.

    The choice is a knob of those labels, and the domains in an option are active when that is chosen.
    An infinity or a NaN among the options needs a label too.
    """
    options = _options(value)
    if not any(_holds_domain(option) or knob_value(option) is not option for option in options):
        return []
    tables = [option if isinstance(option, Mapping) else {} for option in options]
    labels = [
        {k: v for k, v in table.items() if not _holds_domain(v)}
        if _holds_domain(option)
        else knob_value(option)
        for option, table in zip(options, tables, strict=True)
    ]
    keys = [key for table in tables for key, item in table.items() if _holds_domain(item)]
    found = []
    for index, (label, option, table) in enumerate(zip(labels, options, tables, strict=True)):
        is_unclear = _holds_domain(option) and (not label or labels.count(label) > 1)
        is_apart = table and all(keys.count(key) < 2 for key in table)
        found.append(
            (f"option {index}" if is_unclear else label, name if is_apart else f"{name}/{index}", option)
        )
    return found


def _knobs_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What a Space takes for a domain or a grid, and for the domains among its options."""
    alternatives = _alternatives(value, name)
    searchable = _searchable(name, value)
    yield name, [label for label, _, _ in alternatives] or searchable
    for label, prefix, option in alternatives:
        for part, item in _leaves(option, prefix):
            for inner, knob in _knobs_in(part, item) if _holds_domain(item) else ():
                with naming(f"knob {inner!r}"):
                    yield inner, with_condition(make_knob(knob), {name: [label]}) if inner == part else knob


def _searchable(name: str, value: Any) -> Any:
    options = _options(value)
    if isinstance(value, set):
        raise InputError(f"knob {name!r}: a domain in a set is not searched; use a list")
    if _is_grid(value) and any(isinstance(option, Mapping) for option in options):
        raise InputError(
            f"knob {name!r}: Tune cannot pass a searcher's pick from a grid of dicts; use tune.choice"
        )
    if hasattr(value, "func"):
        raise InputError(
            f"knob {name!r}: the values of tune.sample_from cannot be listed. "
            "Use tune.choice, or work the value out in the trainable"
        )
    return options if _is_grid(value) else value


def split(tree: Mapping[str, Any], *, lists_are_choices: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The knobs, and the values that are not searched, each by name."""
    knobs: dict[str, Any] = {}
    fixed: dict[str, Any] = {}
    for name, value in _leaves(tree):
        if name in knobs or name in fixed:
            raise InputError(f"two parts of the space are both called {name!r}; rename one")
        if _holds_domain(value):
            knobs.update(_knobs_in(name, value))
        elif lists_are_choices and isinstance(value, list | tuple | range):
            knobs[name] = value
        else:
            fixed[name] = value
    return knobs, fixed


def knob_branches(tree: Mapping[str, Any]) -> dict[str, Any]:
    """The tree without the keys that hold no knob, which Tune merges in itself."""
    return {
        key: knob_branches(item) if isinstance(item, Mapping) and not _is_grid(item) else item
        for key, item in tree.items()
        if _holds_domain(item)
    }


def remove_optional(tree: dict[str, Any], space: Space, name: str = "") -> None:
    """Takes conditional knobs out of `param_space`, where an inactive one would stay behind as a domain."""
    for key, inner, item in _parts(tree, name):
        if inner in space.optional:
            del tree[key]
        elif isinstance(item, dict) and not _is_grid(item):
            remove_optional(item, space, inner)


def filled(tree: Mapping[str, Any], config: Config) -> dict[str, Any]:
    """The tree with values in place of its knobs. A knob that it lacks is nested at each `/` of its name."""
    unplaced = dict(config)
    result = _filled(tree, unplaced, "")
    return merge_dicts(result, unflatten_dict(unplaced)) if unplaced else result


def _filled(tree: Any, unplaced: Config, name: str) -> Any:
    if name in unplaced:
        value = unplaced.pop(name)
        for label, prefix, option in _alternatives(tree, name):
            if key_of(label) == key_of(value):
                return _filled(option, unplaced, prefix)
        return value
    if not isinstance(tree, Mapping | list | tuple) or not (
        _leads_to_knob(name, unplaced) or _holds_domain(tree)
    ):
        return tree
    parts = {key: _filled(item, unplaced, inner) for key, inner, item in _parts(tree, name)}
    if isinstance(tree, Mapping):
        return {key: item for key, item in parts.items() if not is_tune_domain(item)}
    return type(tree)(parts.values())


def _leads_to_knob(name: str, knobs: Collection[str]) -> bool:
    return not name or any(knob.startswith(f"{name}/") for knob in knobs)


def _matched(point: Any, option: Any, name: str) -> Config:
    """The values of an option's domains in a point. Raises InputError if the point is no such option."""
    for label, prefix, inner in (alternatives := _alternatives(option, name)):
        with suppress(InputError):
            return {name: label} | _matched(point, inner, prefix)
    if is_tune_domain(option) and not alternatives:
        return {name: make_knob(option).coerce(point)}
    if not _holds_domain(option) and key_of(option) == key_of(point):
        return {}
    if _holds_domain(option) and not alternatives and isinstance(point, Mapping | list | tuple):
        given = {key: item for key, _, item in _parts(point, name)}
        parts = _parts(option, name)
        if given.keys() == {key for key, _, _ in parts}:
            return {k: v for key, inner, item in parts for k, v in _matched(given[key], item, inner).items()}
    raise InputError(f"{name} has no option like {point!r}")


def values_of(
    point: Any, tree: Mapping[str, Any], space: Space, fixed: Mapping[str, Any], name: str = ""
) -> Config:
    """The knobs' values in a point of the tree's shape. It may repeat what is fixed, but not change it."""
    if name in space.knobs:
        domain = dict(_leaves(tree)).get(name)
        return _matched(point, domain, name) if _alternatives(domain, name) else {name: point}
    if name in fixed and repr(point) == repr(fixed[name]):
        return {}
    if name in fixed:
        raise InputError(f"{name} is fixed at {fixed[name]!r}, so it cannot be {point!r}")
    if not isinstance(point, Mapping) and not (
        isinstance(point, list | tuple) and _leads_to_knob(name, space.knobs)
    ):
        raise unknown_name("knob", name, space.knobs)
    inside = (values_of(item, tree, space, fixed, inner) for _, inner, item in _parts(point, name))
    return {knob: value for values in inside for knob, value in values.items()}


def check_agreement(space: Space, knobs: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
    """Refuses a `param_space` that the searcher's own space would silently overrule."""
    stated = {**knobs, **{name: [value] for name, value in fixed.items()}}
    for name in stated.keys() & space.knobs.keys():
        ours = space.knobs[name]
        theirs = make_knob(stated[name])
        if theirs not in (ours, make_knob(_domain(ours))) and not _lists_the_same(ours, theirs):
            raise InputError(
                f"param_space gives {name} other values than the searcher's own space does. "
                "Make them agree, or leave the knob out of param_space"
            )


def _lists_the_same(a: Knob, b: Knob) -> bool:
    return a.size == b.size <= MOST_VALUES_PER_KNOB and set(map(key_of, a.values)) == set(
        map(key_of, b.values)
    )
