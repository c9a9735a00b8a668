"""Between Ray Tune's nested dicts of domains and our flat knobs."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ray import tune
from ray.tune.utils.util import merge_dicts, unflatten_dict

from autotune.core.errors import InputError, unknown_name
from autotune.core.knobs import MOST_VALUES_PER_KNOB, Choice, Knob, is_tune_domain, make_knob
from autotune.core.space import Space
from autotune.core.values import Config, key_of
from autotune.jobs.jobs import open_job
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
    """
    space = source if isinstance(source, Space) else open_job(source, inputs).space
    return {name: _domain(knob) for name, knob in space.knobs.items()}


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


def _searchable(name: str, value: Any) -> Any:
    """What a Space takes for a domain or a grid."""
    options = list(value["grid_search"]) if _is_grid(value) else getattr(value, "categories", ())
    if isinstance(value, set) or any(map(_holds_domain, options)):
        raise InputError(
            f"knob {name!r}: a domain among the values of another is not searched. Give it a key of its own, "
            "and rule out with `constraints` what must not go together"
        )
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
            knobs[name] = _searchable(name, value)
        elif lists_are_choices and isinstance(value, list | tuple | range):
            knobs[name] = value
        else:
            fixed[name] = value
    return knobs, fixed


def knob_branches(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Without the keys that hold no knob, which Tune merges in itself."""
    return {
        key: knob_branches(item) if isinstance(item, Mapping) and not _is_grid(item) else item
        for key, item in tree.items()
        if _holds_domain(item)
    }


def filled(tree: Mapping[str, Any], config: Config) -> dict[str, Any]:
    """The tree with values in place of its knobs. A knob that it lacks is nested at each `/` of its name."""
    placed = {name for name, _ in _leaves(tree)}
    others = unflatten_dict({name: value for name, value in config.items() if name not in placed})
    return merge_dicts(_filled(tree, config, ""), others) if others else _filled(tree, config, "")


def _filled(tree: Any, config: Config, name: str) -> Any:
    if name in config:
        return config[name]
    if not isinstance(tree, Mapping | list | tuple) or (name and not _leads_to_knob(name, config)):
        return tree
    parts = {key: _filled(item, config, inner) for key, inner, item in _parts(tree, name)}
    return parts if isinstance(tree, Mapping) else type(tree)(parts.values())


def _leads_to_knob(name: str, knobs: Collection[str]) -> bool:
    return any(knob.startswith(f"{name}/") for knob in knobs)


def values_of(point: Any, space: Space, fixed: Mapping[str, Any], name: str = "") -> Config:
    """The knobs' values in a point of the tree's shape. It may repeat what is fixed, but not change it."""
    if name in space.knobs:
        return {name: point}
    if name in fixed and repr(point) == repr(fixed[name]):
        return {}
    if name in fixed:
        raise InputError(f"{name} is fixed at {fixed[name]!r}, so it cannot be {point!r}")
    if not isinstance(point, Mapping) and not (
        isinstance(point, list | tuple) and _leads_to_knob(name, space.knobs)
    ):
        raise unknown_name("knob", name, space.knobs)
    inside = (values_of(item, space, fixed, inner) for _, inner, item in _parts(point, name))
    return {knob: value for values in inside for knob, value in values.items()}


def check_agreement(space: Space, knobs: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
    """Refuses a `param_space` that the searcher's own space would silently overrule."""
    stated = {**knobs, **{name: [value] for name, value in fixed.items()}}
    for name in stated.keys() & space.knobs.keys():
        ours, theirs = space.knobs[name], make_knob(stated[name])
        if theirs not in (ours, make_knob(_domain(ours))) and not _lists_the_same(ours, theirs):
            raise InputError(
                f"param_space gives {name} other values than the searcher's own space does. "
                "Make them agree, or leave the knob out of param_space"
            )


def _lists_the_same(a: Knob, b: Knob) -> bool:
    return a.size == b.size <= MOST_VALUES_PER_KNOB and set(map(key_of, a.values)) == set(
        map(key_of, b.values)
    )
