"""Whatever goes into the store, or out through `export`, comes back with its types and key order."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.formats.exporting import export_runs
from autotune.formats.reading import read_file
from autotune.store.store import Store

quick = settings(max_examples=20, suppress_health_check=list(HealthCheck))
awkward = st.sampled_from(
    [
        "",
        "1",
        "007",
        "1,5",
        "1.000",
        "True",
        "null",
        "nan",
        "-O3",
        "=1+1",
        "'a",
        " a ",
        "a\r\nb",
        "[1]",
        "# x",
        "Total",
    ]
)
text = awkward | st.text("aé雪1.,;|=-\"'\\ \t\n\0", max_size=6)
names = st.sampled_from(["tile", "TILE", "a b", "status", "=x", "größe", "a/b", "a;b,c"])
reals = st.floats(-1e200, 1e200)
values = (
    st.booleans()
    | st.integers(-(2**70), 2**70)
    | reals
    | text
    | st.none()
    | st.lists(st.integers(), max_size=2)
)
positive = st.floats(1e-9, 1e6)


@st.composite
def runs_of_a_workload(draw):
    workload = draw(text.filter(str.strip))
    knobs, inputs = (
        draw(st.lists(names, min_size=1, unique=True)),
        draw(st.lists(names, max_size=2, unique=True)),
    )
    runs = []
    for number in range(draw(st.integers(1, 4))):
        status = draw(st.sampled_from([Status.OK, *Status]))
        run = Run(
            Job(workload, {name: draw(values) for name in inputs}, draw(text.filter(str.strip))),
            {name: draw(values) for name in knobs},
            status,
            telemetry=draw(st.dictionaries(st.just("noise"), positive)),
            reason=draw(text),
            timestamp=number,
        )
        if status == Status.OK:
            metrics = {"seconds": draw(positive), **draw(st.dictionaries(names, reals, max_size=2))}
            run = replace(run, metrics=metrics, samples=tuple(draw(st.lists(positive, max_size=3))))
        runs.append(run)
    return runs


@quick
@given(runs_of_a_workload())
def test_the_store_gives_back_what_it_was_given(runs):
    runs = [replace(run, timestamp=float(run.timestamp), power_trace=((0.0, 1.5),)) for run in runs]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        for run in runs:
            store.add(run)
        assert repr(store.runs(runs[0].job.workload)) == repr(runs)
        store.seal()
        assert repr(store.runs(runs[0].job.workload)) == repr(runs)


@pytest.mark.parametrize("name", ["runs.csv", "runs.parquet", "runs.json.gz"])
@quick
@given(runs_of_a_workload())
def test_an_export_imports_as_the_same_runs(name, runs):
    with tempfile.TemporaryDirectory() as folder:
        export_runs(runs, Path(folder, name))
        read = read_file(Path(folder, name)).runs
    for old, new in zip(runs, read, strict=True):
        assert repr((new.job, new.config)) == repr((old.job, old.config))
        assert (new.id, new.status, new.reason, new.timestamp) == (
            old.id,
            old.status,
            old.reason,
            old.timestamp,
        )
        assert new.telemetry == old.telemetry
        assert new.metrics == pytest.approx(old.metrics, rel=1e-12)
        assert new.samples == pytest.approx(old.samples, rel=1e-12)
