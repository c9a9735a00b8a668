import os
import subprocess
import sys

import pytest
from commandline import autotune, autotune_json

from autotune import InputError
from autotune.jobs.jobs import open_job
from autotune.workloads.one_line import one_line_workload, parse_knob

GOOD = 'run = "echo {tile} {n}"\n[inputs]\nn = 4\n[knobs]\ntile = [8, 16]\n'
FUNCTION = """
import autotune

@autotune.register(knobs={"batch": [1, 2]}, inputs={"rows": 10})
def %s(config, inputs):
    "Counts rows."
    return lambda: inputs["rows"]
"""


@pytest.fixture
def spec(tmp_path):
    def write(text):
        path = tmp_path / "job.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timout = "3s"\n' + GOOD, "unknown key 'timout'; did you mean 'timeout'"),
        (GOOD + "[default]\ntiles = 8", "default: unknown knob 'tiles'; did you mean 'tile'"),
        (GOOD + "[default]\ntile = 9", "knob 'tile': unknown value '9'"),
        (GOOD + "[resources]\ncpu = 1", "resources: unknown key 'cpu'; did you mean 'cpus'"),
        (GOOD + "x = { lo = 1, high = 2 }", "unknown key 'lo'; did you mean 'low'"),
        (GOOD + "x = { low = 3, high = 2 }", "swap them"),
        (GOOD + "x = []", "has no values"),
        (GOOD + "x = 3", "give a list"),
        (GOOD + "n = [1]", "more than one of"),
        (GOOD.replace("{tile}", "{tlie}"), "run: unknown placeholder 'tlie'; did you mean 'tile'"),
        (GOOD.replace("{n}", "| wc"), "shell = true"),
        (GOOD.replace("{n}", "'open"), "no closing quotation"),
        ('constraints = ["tyle > 1"]\n' + GOOD, "constraints: .*did you mean 'tile'"),
        ('constraints = ["tile > 99"]\n' + GOOD, "no configuration meets"),
        ('timeout = "soon"\n' + GOOD, "timeout: .*like 30s"),
        ('sources = ["gone.c"]\n' + GOOD, "sources: there is no 'gone.c'"),
        (GOOD + "[objective]\nmaximize = 'secs'", "objective: unknown metric 'secs'; did you mean 'seconds'"),
        (GOOD + "[metrics]\nx = { regex = '(' }", "metrics.x.regex: not a valid regular expression"),
        (GOOD + "[verify]\nrtol = 1", "say what to compare"),
        ("[knobs]\nx = [1]", "give either `run"),
        ('run = "true"', "knobs: this is required"),
        ("run = ", "not valid TOML"),
        ("x = " + "[" * 5000, "nests"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_spec_names_the_file_the_key_and_the_fix(spec, text, message):
    with pytest.raises(InputError, match=rf"job\.toml: .*{message}"):
        open_job(spec(text))


def test_unknown_names_on_the_command_line_exit_2_with_the_nearest(spec):
    path = spec(GOOD)
    assert "did you mean 'n'" in autotune("sweep", path, "--input", "m=3", status=2).stderr
    assert "did you mean 'tile'" in autotune("tune", path, "--set", "til=8", status=2).stderr
    assert "did you mean 'gemm'" in autotune_json("best", "gem", status=2)["error"]


def test_a_request_that_this_machine_cannot_meet_is_refused_at_once(spec):
    assert "needs 64 GPUs" in autotune("sweep", spec(GOOD + "[resources]\ngpus = 64"), status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows_is_the_same_job(spec, encoding):
    clean = open_job(spec(GOOD))
    saved = open_job(spec(GOOD.replace("[knobs]", "[Knobs]").replace("\n", "  \r\n\r\n").encode(encoding)))
    assert (saved.fingerprint, saved.space.listed) == (clean.fingerprint, clean.space.listed)


def test_inputs_are_checked_and_free_text_needs_trust(spec):
    workload = open_job(spec(GOOD.replace("n = 4", "n = { default = 4, low = 1 }\nfile = 'a'"))).workload
    assert workload.resolve_inputs({"n": "1e3", "file": "12"}) == {"n": 1000, "file": "12"}
    for given, message in [({"n": "big"}, "number"), ({"n": 1.5}, "whole"), ({"n": 0}, "at least 1")]:
        with pytest.raises(InputError, match=message):
            workload.resolve_inputs(given)
    with pytest.raises(InputError, match="choices"):
        workload.resolve_inputs({"file": "/etc/passwd"}, trusted=False)
    with pytest.raises(InputError, match="unknown workload"):
        open_job(str(spec(GOOD)), trusted=False)


def test_more_values_keep_the_fingerprint_and_a_changed_command_does_not(spec):
    before = open_job(spec(GOOD)).fingerprint
    assert open_job(spec(GOOD.replace("16]", "16, 32]"))).fingerprint == before
    assert open_job(spec(GOOD.replace("echo", "echo -n"))).fingerprint != before


def test_the_launch_line_runs_as_pasted(tmp_path):
    folder = tmp_path / "dossier d'été"
    folder.mkdir()
    (folder / "job.toml").write_text(
        """build = "cp /bin/echo {build_dir}/echo"\n"""
        """run = "{build_dir}/echo {word}"\n[knobs]\nword = ["$(id); a'b"]"""
    )
    job = open_job(folder / "job.toml")
    line = job.launch_line(job.space.default)
    assert subprocess.run(line, shell=True, capture_output=True, text=True).stdout == "$(id); a'b\n"


def test_one_line_knobs():
    assert parse_knob("k", "1..19") == {"low": 1, "high": 19}
    assert parse_knob("k", "0.5..8:log") == {"low": 0.5, "high": 8, "log": True}
    assert parse_knob("k", "-O2,1,0.5,../x") == ["-O2", 1, 0.5, "../x"]
    assert one_line_workload(["python3", "train.py", "{b}"], {"b": "1,2"}, {}).name == "train"


def test_functions_come_from_files_plugins_and_entry_points(home, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(FUNCTION % "from_file")
    assert open_job(str(tmp_path / "mine.py")).job.workload == "from_file"
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "etl.py").write_text("print('noise')" + FUNCTION % "from_plugin")
    (home / "plugins" / "broken.py").write_text("import missing_module")
    (tmp_path / "shipped.py").write_text(FUNCTION % "from_package")
    (info := tmp_path / "shipped-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: shipped\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[autotune.workloads]\nshipped = shipped\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    listed = {workload["name"]: workload for workload in autotune_json("tasks")}
    assert listed["from_plugin"]["knobs"] == listed["from_package"]["knobs"] == ["batch"]
    assert "broken.py, line 1" in autotune("tasks").stderr


def test_reading_commands_import_nothing_slow():
    program = (
        "import sys, autotune, autotune.cli.main as cli\ncli.make_app()\n"
        "try: autotune.best_config('gemm')\nexcept autotune.AutotuneError: pass\n"
        "print(sorted({'ray', 'torch', 'gradio', 'xgboost', 'pandas', 'scipy'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("imports", "preloaded"),
    [("from torch.utils import data", ["torch"]), ("import os, torch; os.environ.get('X')", []), ("", [])],
)
def test_torch_is_preloaded_where_that_changes_nothing(tmp_path, imports, preloaded):
    (tmp_path / "job.py").write_text(imports + FUNCTION % "job")
    assert list(open_job(tmp_path / "job.py").workload.spec.preload) == preloaded


def test_a_name_that_the_locale_cannot_encode_is_still_printed(home):
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "etl.py").write_text(FUNCTION.replace("rows.", "Zoë's rows.") % "etl", "utf-8")
    assert r"Zo\xeb's rows" in autotune("tasks", env={**os.environ, "PYTHONIOENCODING": "ascii"}).stdout


def test_an_absurd_resource_is_refused(spec):
    refusal = autotune("sweep", spec(GOOD + "[resources]\nnodes = 1e20"), status=2).stderr
    assert "resources.nodes" in refusal and "from 1 to 1,000,000" in refusal
