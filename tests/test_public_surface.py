"""What programs may rely on. A release may add to these lists, and never takes from them."""

import inspect
import operator
import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import autotune
from autotune.bundled.serve_apps import api
from autotune.bundled.serve_apps.service import Service
from autotune.bundled.serve_apps.settings import Settings
from autotune.cli.main import make_app

# Those after a `*` are passed by name.
PARAMETERS = {
    "sweep": "target inputs * budget time seed machine address exhaustive fresh resume early_stop "
    "runner pack trim tries "
    "minimize maximize limits knobs default constraints env build prepare stdin ok_exit metrics verify "
    "timeout shell name one_config worst_case proxy",
    "best_config": "target inputs machine * fallback limits",
    "register": "* knobs inputs constraints name",
    "param_space": "source inputs",
    "trainable": "target inputs",
    "Space": "knobs constraints * default",
    "Space.from_configs": "configs",
    "Tuner": "space workload inputs machine seed * objective fresh noisy",
    "Objective": "metric maximize limits",
    "TableTuner": "space inputs workload machine seed * constraints objective one_config worst_case fresh "
    "proxy",
    "TableTuner.cutoff": "self inputs",
    "TableTuner.agreement": "self",
    "TableTuner.ask": "self",
    "TableTuner.tell": "self inputs config value * metrics status",
    "TableTuner.table": "self most_configs",
    "TableTuner.best": "self",
    "Table.lookup": "self inputs machine",
    "Table.save": "self path",
    "Table.load": "path",
    "Tuner.best": "self",
    "Tuner.ask": "self",
    "Tuner.cutoff": "self",
    "Tuner.tell": "self config value * metrics status",
    "Tuner.predict": "self",
    "Tuner.decide": "self config",
    "Decision": "config confidence familiar reasons stop options expected failure_risk runners_up",
    "DualProcessSearcher": "space metric mode * workload inputs machine constraints points_to_evaluate seed",
}
JOB = "--input -i --machine"
SESSION = f"{JOB} --budget --time --seed --address --runner --fresh --resume"
OBJECTIVE = "--minimize --maximize"
TABLE = "--input -i --knob --metric --ignore --machine-column --status-column --ok --unit --decimal"
FLAGS = {
    "sweep": f"{SESSION} {OBJECTIVE} --limit --exhaustive --no-early-stop --no-trim --pack --knob -k "
    "--default --constraint --env --build --metric --verify --no-verify --timeout --shell --name --try "
    "--prepare --stdin --ok-exit --cpus --gpus --neuron-cores --inputs --one-config --worst-case --proxy",
    "compare": f"{OBJECTIVE} --base --build --fail-if-slower --prepare --stdin --ok-exit --metric --verify "
    "--no-verify --timeout --cpus --time --set --input -i --format",
    "table": f"{JOB} {OBJECTIVE} --limit --output -o --most-configs",
    "plan": f"--minimize --maximize --limit {SESSION} --no-confirm",
    "tune": f"--minimize --maximize --limit {SESSION} --no-confirm --set",
    "best": f"{JOB} {OBJECTIVE} --limit --pareto --against --across-machines --prices --fallback --format",
    "suggest": f"{JOB} -n --expiry --seed",
    "tell": "--failed --metric",
    "runs": f"{JOB} --all",
    "history": "--id --delete",
    "tasks": "",
    "info": "",
    "doctor": "--address",
    "setup": "--quick --machine --address",
    "check": f"{JOB} --address --runner --baseline --update",
    "predict": JOB,
    "decide": f"{JOB} --set",
    "learn": "",
    "replay": f"{TABLE} {OBJECTIVE} --limit --runs --seeds --plot",
    "import": f"{TABLE} {OBJECTIVE} --workload --machine --replace",
    "export": f"{JOB} --output -o --format",
    "serve": "--host --port --address --tokens --allow-host --tls-cert --tls-key --no-tls "
    "--replicas --auto-from "
    "--confirm-from --expiry",
    "approve": "--whole-session --by --note",
    "reject": "--whole-session --by --note",
    "audit": "--session --limit",
    "report": f"{JOB} --output -o",
    "agent": "--address --head --host --port --machine --cpus --gpus --neuron-cores",
    "submit": f"{JOB} --address --cheapest --prices --no-wait --dry-run",
    "fleet": "--address --run",
    "platform": "",
    "ask": f"{JOB} --set --option",
}
ROUTES = {
    "get": "health workloads runs export table sessions sessions/{id} approvals audit fleet "
    "sweeps sweeps/{id} sweeps/{id}/compare/{other}",
    "post": "predict decide ask import sessions sessions/{id}/cancel approvals/{id}",
    "delete": "import sweeps/{id}",
}


def test_the_names():
    assert set(autotune.__all__) == {name for name in PARAMETERS if "." not in name} | {
        "AutotuneError",
        "Call",
        "InputError",
        "Table",
    }
    assert issubclass(autotune.InputError, autotune.AutotuneError)


def test_type_checkers_see_every_name():
    stub = Path(autotune.__file__).with_suffix(".pyi").read_text()
    assert set(re.findall(r" as (\w+)", stub)) == set(autotune.__all__)


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_parameters(name):
    in_order, _, by_name = (part.split() for part in PARAMETERS[name].partition("*"))
    parameters = list(inspect.signature(operator.attrgetter(name)(autotune)).parameters)
    assert parameters[: len(in_order)] == in_order
    assert set(by_name) <= set(parameters)


def test_the_commands_and_their_flags():
    commands = typer.main.get_command(make_app()).commands
    flags = {
        name: {flag for option in command.params for flag in option.opts if flag.startswith("-")}
        for name, command in commands.items()
    }
    assert flags == {name: {"--json", *listed.split()} for name, listed in FLAGS.items()}


def test_the_help_lists_every_command_once():
    listed = re.findall(r"^  ([a-z]+)  ", CliRunner().invoke(make_app(), ["--help"]).output, re.MULTILINE)
    assert sorted(listed) == sorted(FLAGS) and listed[0] == "sweep"


def test_the_routes(home):
    service = Service(Settings(home=str(home)))
    makers = api.predict_routes, api.advice_routes, api.run_routes, api.sweep_routes, api.session_routes
    paths = api.guarded_app(service, *(make(service) for make in makers)).openapi()["paths"]
    assert {(method, path) for path in paths for method in paths[path]} == {
        (method, f"/v1/{path}") for method, listed in ROUTES.items() for path in listed.split()
    }
