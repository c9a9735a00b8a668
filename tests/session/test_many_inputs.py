import runpy

import pytest
from commandline import autotune, autotune_json

from autotune import InputError, sweep
from autotune.api.many_inputs import input_rows
from autotune.measure.machine import this_machine
from autotune.workloads.inputs import checked_input
from autotune.workloads.schema import Input

# Tile 8 looks best, and is wrong on one input. Tile 4 is best for large n, and 1 for small.
SPEC = """
name = "tiles"
run = ["sh", "-c", '''
echo t=$(( {tile} == 8 ? 50 : {tile} == 2 ? 150 : ({tile} == 4) == ({n} > 20) ? 100 : 200 ))
echo sum=$(( {n} + ({tile} == 8 && {n} == 64) ))''']
repeats = 1
[inputs]
n = 16
[knobs]
tile = [1, 2, 4, 8]
[metrics]
t = { regex = 't=(\\d+)' }
[verify]
regex = 'sum=(\\d+)'
[objective]
minimize = "t"
"""


@pytest.fixture
def spec(tmp_path):
    (path := tmp_path / "tiles.toml").write_text(SPEC)
    return path


def test_a_sweep_over_inputs_verifies_each_resumes_and_ships(spec, tmp_path):
    (table := tmp_path / "inputs.csv").write_text("n\n16\n64\n256\n")
    first = sweep(spec, table, budget=7)
    assert len(first.runs) <= 7
    result = autotune_json("sweep", spec, "--inputs", table, "--resume")
    assert (result["verdict"], result["verified"], len(result["runs"])) == ("better", True, 12)
    assert sum(run["reused"] for run in result["runs"]) == len(first.runs)
    assert [row["config"]["tile"] for row in result["inputs"]] == [1, 4, 4]
    assert any("wrong result on n=64" in warning for warning in result["warnings"])

    autotune("table", "tiles", "-o", tmp_path / "shipped.py", cwd=tmp_path)
    assert runpy.run_path(tmp_path / "shipped.py")["lookup"]({"n": 100}) == {"tile": 4}


def test_the_verdict_is_about_the_table_that_ships_although_its_rounds_moved_a_pick(tmp_path):
    (spec := tmp_path / "fades.toml").write_text("""
        run = "echo >> {n}-{x}; echo $(( {x} == 3 && $(wc -l < {n}-{x}) < 3 ? 100 : {x} == 2 ? 150 : 200 ))"
        shell = true
        repeats = 1
        inputs.n = 1
        knobs.x = [1, 2, 3]
        metrics.seconds.regex = '.+'
        """)
    result = sweep(spec, [{"n": 1}, {"n": 2}], exhaustive=True)
    assert [row["config"] for row in result["inputs"]] == [{"x": 2}] * 2 and result.table.configs == [
        {"x": 2}
    ]
    assert (result.verdict, result.speedup.estimate) == ("better", pytest.approx(200 / 150))


def test_one_setting_shows_the_input_that_got_slower(spec):
    result = sweep(spec, [{"n": 16}, {"n": 64, "weight": 3}], one_config=True, exhaustive=True)
    assert (result.config, result.verdict) == ({"tile": 4}, "better")
    assert result.speedup.estimate == pytest.approx(2**0.5)
    assert [row["inputs"] for row in result["inputs"] if row["slower"]] == [{"n": 16}]


@pytest.mark.skipif(this_machine().cores < 2, reason="needs two cores")
def test_inputs_run_side_by_side_within_their_own_knob_values(tmp_path):
    (spec := tmp_path / "par.toml").write_text("""
        name = "par"
        run = ["sh", "-c", '''
        echo + >> {log}; until [ $(wc -l < {log}) -ge 2 ]; do sleep 0.02; done
        echo - >> {log}; echo t=$((100 / {t}))''']
        timeout = 60
        repeats = 1
        inputs = { n = 1, log = "" }
        knobs.t.values = "doublings(1, n)"
        resources.cpus = 1
        metrics.t_ms.regex = 't=(\\d+)'
        objective.minimize = "t_ms"
    """)
    result = sweep(spec, [{"n": n, "log": str(tmp_path / "log")} for n in (3, 6)], pack=True)
    assert (tmp_path / "log").read_text().startswith("+\n+") and not any(
        run["failures"] for run in result["runs"]
    )
    assert [result.table.lookup({"n": n})["t"] for n in (3, 6)] == [3, 6]
    assert result.table.lookup({"n": 7})["t"] in (1, 2, 4)


@pytest.mark.parametrize(
    "text",
    ["m,n,weight\n1000,2,0.5\n", "M;N;Weight\r\n1 000;2;0,5\r\n", '[{"m": 1000, "n": 2, "weight": 0.5}]'],
)
def test_tables_of_inputs_as_people_save_them(tmp_path, text):
    (path := tmp_path / "inputs").write_text(text)
    [row] = input_rows(path, {}, ["m", "n"])
    numbers = {name: checked_input(Input(default=0.5), value, trusted=True) for name, value in row.items()}
    assert numbers == {"m": 1000, "n": 2, "weight": 0.5}
    with pytest.raises(InputError, match="unknown input 'n'"):
        input_rows(path, {}, ["m", "k"])
