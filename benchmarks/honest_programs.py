"""Whether any good configuration of a real program is ruled out, with no `verify`.

python -m benchmarks.honest_programs [NAME...]

Every configuration below does its job, though they differ widely in time, output and files. As a control,
each sweep also holds one value that makes the program print its help, or fail ahead of a pipe.
"""

import contextlib
import os
import random
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import autotune
from autotune.bundled import ROOT
from autotune.session.result import Result

_QUERIES = """
create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 150000)
insert into t select i, i * 7919 % 1000 from n;
create index by_b on t(b);
select count(*), sum(b) from t;
"""
_JAVA = """
public class Churn {
    public static void main(String[] arguments) {
        long began = System.nanoTime(), sum = 0;
        for (int i = 0; i < 3000000; i++) sum += Integer.toString(i).hashCode();
        System.out.println("sum " + sum);
        System.out.println("took " + (System.nanoTime() - began) / 1e9 + " s");
    }
}
"""
_PYTHON = """
import argparse, multiprocessing
def count(start):
    return sum(n * n % 7 for n in range(start, start + 500_000))
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--start")
    method = parser.parse_args().start
    starts = range(0, 2_000_000, 500_000)
    if method == "none":
        print("total", sum(map(count, starts)))
    else:
        print("starting workers by", method)
        with multiprocessing.get_context(method).Pool(2) as pool:
            print("total", sum(pool.map(count, starts)))
"""


@dataclass(frozen=True)
class Program:
    command: str
    good: list[str]
    # Exits with 0, and does not do the job.
    bad: str
    prepare: str | None = None


_PROGRAMS = {
    "zstd": Program(
        "zstd -f {*x} data.txt", ["-12", "-1", "--fast=9", "-3 -q", "-3 -v -T2", "-3 --long"], "-h"
    ),
    "xz": Program("xz -c {*x} data.txt | wc -c", ["-6", "-0", "-0 -T2", "-1 -v", "-0 -F lzma"], "-F none"),
    "sort": Program(
        "sort {*x} data.txt | head -3", ["-S 64K", "-S 50M", "--parallel=1", "-s", "-S 1M -T ."], "--help"
    ),
    "gcc": Program(
        "gcc {*x} -c photo.c", ["-O3", "-O0", "-Os -g", "-O2 -Wall -Wconversion", "-O1 -save-temps"], "--help"
    ),
    "sqlite3": Program(
        "sqlite3 {*x} < queries.sql",
        ["db", ":memory:", "-cmd 'pragma journal_mode=wal' db", "-json db", "-table :memory:"],
        "-version",
        "rm -f db db-wal db-shm",
    ),
    "java": Program(
        "java {*x} Churn.java",
        ["-XX:+UseG1GC", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xlog:gc", "-Xmx32m -showversion"],
        "--help",
    ),
    "python": Program(
        "{python} count.py {*x}",
        ["--start=spawn", "--start=fork", "--start=forkserver", "--start=none"],
        "--help",
    ),
    "ffmpeg": Program(
        "ffmpeg -y -f lavfi -i testsrc=d=2:s=640x360 {*x} out.mkv",
        ["-preset slower", "-preset ultrafast", "-c:v mpeg4", "-c:v ffv1", "-v quiet -crf 51"],
        "-version",
    ),
    "tar": Program(
        "tar {*x} -f out.tar data.txt", ["-cJ", "-cz", "-c", "-cv", "-c --zstd --totals"], "--usage"
    ),
    "grep": Program(
        "grep {*x} -e 'GET /a1.* 404' data.txt | wc -l", ["-i", "-E", "-P", "-a", "-H"], "--no-such"
    ),
    "make": Program("make {*x}", ["-j1", "-j2", "-s", "CFLAGS=-O0", "--trace"], "-n", "rm -f photo.o"),
}


def _write_inputs(folder: Path) -> None:
    generator = random.Random(0)
    lines = (
        f"{generator.randrange(10**9)} GET /a{generator.randrange(5000)} {generator.choice([200, 404])}\n"
        for _ in range(100_000)
    )
    (folder / "data.txt").write_text("".join(lines))
    (folder / "queries.sql").write_text(_QUERIES)
    (folder / "Churn.java").write_text(_JAVA)
    (folder / "count.py").write_text(_PYTHON)
    (folder / "Makefile").write_text("CFLAGS = -O2\nphoto.o: photo.c\n")
    shutil.copy(ROOT / "configs" / "examples" / "photo.c", folder)


def _ruled_out(program: Program) -> dict[str, str]:
    """The reason for each value that failed. A refusal rules all of them out."""
    values = [*program.good, program.bad]
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        _write_inputs(Path(folder))
        with contextlib.chdir(folder), mock.patch.dict(os.environ, AUTOTUNE_HOME=home):
            try:
                result = autotune.sweep(
                    program.command,
                    knobs={"x": values},
                    shell=True,
                    exhaustive=True,
                    runner="local",
                    prepare=program.prepare,
                )
            except autotune.InputError as error:
                return dict.fromkeys(values, str(error))
    assert isinstance(result, Result)
    return {run.config["x"]: run.reason for run in result.runs if run.failed}


def main() -> None:
    lost = total = 0
    for name in sys.argv[1:] or _PROGRAMS:
        if name != "python" and shutil.which(name) is None:
            print(f"{name:8} is not installed")
            continue
        program = _PROGRAMS[name]
        reasons = _ruled_out(program)
        control = reasons.pop(program.bad, "NOT CAUGHT")
        lost += len(reasons)
        total += len(program.good)
        print(
            f"{name:8} {len(reasons)} of {len(program.good)} ruled out; `{program.bad}`: {control}",
            flush=True,
        )
        for value, reason in reasons.items():
            print(f"         {value}: {reason}")
    print(f"good configurations ruled out: {lost} of {total}")


if __name__ == "__main__":
    main()
