import csv
from collections import defaultdict

import pytest
from server_trials import MACHINE, server_workload, trial_of

from autotune.bundled import ROOT
from autotune.core.errors import InputError
from autotune.workloads import templates
from autotune.workloads.catalog import find_installed
from autotune.workloads.sources import Parcel, fingerprint
from autotune.workloads.workload import Workload

EXAMPLES = ROOT / "configs" / "llm"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"load": {"concurency": 2}}, "did you mean 'concurrency'"),
        ({"server": {"helth": "/"}}, "did you mean 'health'"),
        ({"run": "serve --port 8000"}, "must listen on {port}"),
        ({"load": {"concurrency": "2 * slot"}}, "load.concurrency: .*did you mean 'slots'"),
        ({"load": {"concurrency": "slots - 1"}}, "load.concurrency: .* gives 0"),
        ({"load": {"requests": 1e12}}, "load.requests: .* from 1 to 1,000,000"),
        ({"load": {"tool": "vllm", "command": "x"}}, "'vllm-bench', 'inference-perf' or 'fmperf'"),
        ({"load": {"tool": "fmperf"}}, "`tool` needs `command`"),
        ({"load": {"command": "x", "rate": 2}}, "`rate` is for the built-in load"),
        ({"load": {"command": "x {prot}"}}, "load.command: .*did you mean 'port'"),
        ({"load": {"body": {"stream": False}}}, "cannot set 'stream'"),
        ({"load": {"prompts": "missing.txt"}}, "missing.txt"),
        ({"load": {"prompts": "{slots}.txt"}}, "takes no placeholder"),
    ],
)
def test_a_wrong_key_is_named_before_any_server_starts(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        trial_of(server_workload(tmp_path, **keys), tmp_path)


def test_the_load_may_follow_the_knobs(tmp_path):
    workload = server_workload(tmp_path, load={"concurrency": "3 * slots", "output_tokens": "{slots}"})

    load = trial_of(workload, tmp_path, {"slots": 2}).program.load

    assert (load["concurrency"], load["requests"], load["output_tokens"]) == (6, 24, 2)


def test_the_prompt_file_is_part_of_the_fingerprint_and_travels(tmp_path):
    prompts = tmp_path / "spec" / "mine.txt"
    prompts.parent.mkdir()
    workload = server_workload(prompts.parent, load={"prompts": "mine.txt"})
    prompts.write_text("one")
    before = fingerprint(workload)
    prompts.write_text("two")

    assert fingerprint(workload) != before
    parcel = Parcel.of(workload)
    prompts.unlink()
    assert trial_of(parcel.unpack(tmp_path / "node"), tmp_path).program.load["prompts"] == [{"prompt": "two"}]


def test_vllm_is_given_its_gpus_as_the_tensor_parallel_size_unless_they_are_split(tmp_path):
    workload, config = (
        find_installed("vllm"),
        {"num_gpus": 4, "max_num_seqs": 64, "max_num_batched_tokens": 2048},
    )

    line = " ".join(trial_of(workload, tmp_path, config, {"model": "org/model"}).program.argv)

    assert line.startswith("vllm serve org/model --host 127.0.0.1")
    assert line.endswith("--tensor-parallel-size 4 --max-num-seqs 64 --max-num-batched-tokens 2048")
    assert (
        workload.resources(config | {"pipeline_parallel_size": 1, "data_parallel_size": 1}, {}, MACHINE).gpus
        == 4
    )
    split = config | {"data_parallel_size": 2}
    line = " ".join(trial_of(workload, tmp_path, split, {"model": "org/model"}).program.argv)
    assert "--pipeline-parallel-size 1 --data-parallel-size 2 --tensor-parallel-size 2" in line


@pytest.mark.parametrize("path", sorted(EXAMPLES.rglob("*.toml")), ids=lambda path: path.stem)
def test_an_example_makes_a_trial_with_every_placeholder_filled(tmp_path, path):
    program = trial_of(Workload.from_file(path), tmp_path).program
    load_command = getattr(program, "load_command", None)

    words = [*program.argv, *(load_command.argv if load_command else ())]
    assert templates.names_in(words) <= {"seed"}


def test_the_model_sweeps_have_the_grids_of_the_recorded_traces(data):
    grids = defaultdict(set)
    for row in csv.DictReader((data / "llm-serving" / "traces_summary.csv").read_text().splitlines()):
        grids[row["model_label"].lower()].add((int(row["num_gpus"]), int(row["max_num_seqs"])))

    assert len(grids) == 5
    for label, grid in grids.items():
        knobs = Workload.from_file(EXAMPLES / f"{label}.toml").spec.knobs
        assert {(gpus, limit) for gpus in knobs["num_gpus"] for limit in knobs["max_num_seqs"]} == grid
