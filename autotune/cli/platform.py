"""`platform`: what a cloud instance type has and needs."""

from typing import Annotated

import typer

from autotune.cli.common import JsonOption, print_json, say

_ACCELERATORS = {"nvidia": "NVIDIA GPUs", "neuron": "Neuron cores", None: "none"}


def platform(
    instance_type: Annotated[
        str | None,
        typer.Argument(metavar="[INSTANCE_TYPE]", help="Such as p5.48xlarge. Default: this machine's."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show an EC2 instance type's devices and NCCL settings."""
    from autotune.measure import machine
    from autotune.measure.platforms import platform_for

    found = platform_for(instance_type or machine.instance_type())
    if not found.instance_type:
        say(
            "warning: this machine reports no cloud instance type, so these are the safe defaults."
            " To look one up: autotune platform p5.48xlarge",
            stderr=True,
        )
    if as_json:
        print_json(found.to_json())
        return
    facts = {
        "instance type": found.instance_type or "none",
        "family": found.family or "unknown",
        "accelerator": _ACCELERATORS[found.accelerator],
        "EFA": _yes_or_no(found.efa),
        "fp64": _yes_or_no(found.fp64),
        "protocol": found.protocol or ("no default" if found.efa else "none"),
        "domain per thread": _yes_or_no(found.domain_per_thread),
    }
    for label, value in facts.items():
        say(f"{label:<19}{value}")
    if found.env:
        say("\nTrials get these settings, unless you set them yourself:")
        for name, value in found.env.items():
            say(f"  {name}={value}")
    if found.note:
        say(f"\n{found.note}")


def _yes_or_no(fact: bool) -> str:
    return "yes" if fact else "no"


def add_commands(app: typer.Typer) -> None:
    app.command()(platform)
