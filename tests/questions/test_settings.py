"""The rules that ground a question in a job's own knobs. They need no encoder."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.values import format_config
from autotune.questions.changes import Unclear, applied
from autotune.questions.names import Names
from autotune.questions.sentence import parse
from autotune.questions.sides import Link, read_sides
from autotune.space.space import Space

SPACE = Space(
    {
        "ranks": [1, 2, 4, 8],
        "threads": [1, 2, 4, 8, 16],
        "device": ["cpu", "cuda"],
        "precision": ["fp32", "bf16", "fp64"],
        "block_size_x": [16, 32, 64],
        "block_size_y": [1, 2, 4],
        "use_shmem": [0, 1],
        "flags": ["-O2", "-O3", "-O3 -march=native"],
        "chunk": {"low": 1, "high": 4096, "log": True},
        "mode": ["fast", "best"],
    },
    ["device == 'cpu' or ranks == 1"],
    default={"threads": 4, "block_size_x": 32, "use_shmem": 1, "chunk": 100},
)
NAMES = Names(SPACE, {"chunk": ["grain"], "mode=best": ["archival quality"], "device=neuron": ["aws chip"]})


def read(question):
    sentence = parse(question, NAMES, dictionary={"tanks"})
    return read_sides(sentence.words, sentence.settings)


def outcomes(question, **start):
    """What each side of the question changes."""
    sides, given_config = read(question), SPACE.complete(start)
    config = applied([setting.change for setting in sides.start], given_config, SPACE)
    configs = [applied([setting.change for setting in side], config, SPACE) for side in sides.sides]
    return [format_config({n: v for n, v in c.items() if v != given_config[n]}) for c in configs]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("is the graphics card faster", "device=cuda"),
        ("would bfloat16 help", "precision=bf16"),
        ("is double precision slower", "precision=fp64"),
        ("would lower precision help", "precision=bf16"),
        ("8 MPI processes?", "ranks=8"),
        ("OMP_NUM_THREADS=16", "threads=16"),
        ("more threads", "threads=8"),
        ("cut back on threads", "threads=2"),
        ("double the threads", "threads=8"),
        ("4x the threads", "threads=16"),
        ("cut the threads in half", "threads=2"),
        ("reduce threads by 2", "threads=2"),
        ("4 more threads", "threads=8"),
        ("use all the cores", "threads=16"),
        ("single threaded", "threads=1"),
        ("I have 16 cores, would more threads help", "threads=8"),
        ("double the ranks and the threads", "ranks=2 threads=8"),
        ("ranks 2 threads 8", "ranks=2 threads=8"),
        ("2 ranks 8 threads", "ranks=2 threads=8"),
        ("mroe thraeds", "threads=8"),
        ("without shared memory", "use_shmem=0"),
        ("does it slow down with shmem off", "use_shmem=0"),
        ("if I don't use shared memory", "use_shmem=0"),
        ("am I using too many threads?", "threads=2"),
        ("is block_size_x too large", "block_size_x=16"),
        ("would removing threads help", "threads=2"),
        ("would giving up shared memory hurt", "use_shmem=0"),
        ("is it faster when shmem isn't used", "use_shmem=0"),
        ("make block_size_x twice as large", "block_size_x=64"),
        ("will 8 ranks run", "ranks=8"),
        ("will threads 8 run out of memory", "threads=8"),
        ("block size in y of 4", "block_size_y=4"),
        ("64x2 blocks", "block_size_x=64 block_size_y=2"),
        ("block size 64", "block_size_x=64"),
        ("does -O3 help", "flags=-O3"),
        ("does march native help", "flags=-O3 -march=native"),
        ("increase the chunk size by 50%", "chunk=150"),
        ("a grain of 1k", "chunk=1024"),
        ("is archival quality slow", "mode=best"),
        ("would mode=best be fast", "mode=best"),
    ],
)
def test_a_change_is_read(question, expected):
    assert outcomes(question) == [expected]


@pytest.mark.parametrize(
    ("question", "link", "expected"),
    [
        ("1, 2 or 8 threads?", Link.OR, ["threads=1", "threads=2", "threads=8"]),
        ("more or fewer threads", Link.OR, ["threads=8", "threads=2"]),
        ("2 ranks 8 threads vs 8 ranks 2 threads", Link.OR, ["ranks=2 threads=8", "ranks=8 threads=2"]),
        ("bf16 or fp64 on the gpu", Link.OR, ["device=cuda precision=bf16", "device=cuda precision=fp64"]),
        ("is the gpu faster than 16 threads", Link.THAN, ["device=cuda", "threads=16"]),
        ("compared to 2 threads, is 8 faster", Link.THAN, ["threads=8", "threads=2"]),
        ("is 8 threads preferable to 2", Link.THAN, ["threads=8", "threads=2"]),
        ("does bf16 trail fp64", Link.THAN, ["precision=bf16", "precision=fp64"]),
        ("8 threads instead of 2?", Link.INSTEAD, ["threads=8", "threads=2"]),
        ("I use 8 threads. Would doubling that help?", Link.NONE, ["threads=16"]),
    ],
)
def test_sides_are_told_apart(question, link, expected):
    assert (read(question).link, outcomes(question)) == (link, expected)


@pytest.mark.parametrize("question", ["from 2 to 8 threads", "threads 2 -> 8", "raise threads from 2 to 8"])
def test_from_sets_the_starting_point(question):
    sides = read(question)
    assert [setting.change.amount for setting in sides.start] == [2]
    assert outcomes(question) == ["threads=8"]


def test_other_knobs_give_way_to_a_constraint():
    assert outcomes("use the gpu", ranks=4) == ["ranks=1 device=cuda"]


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("3 threads", "cannot be 3 here; it takes 1, 2, 4, 8, 16"),
        ("fewer ranks", "already at its lowest"),
        ("4 ranks on the gpu", "breaks the constraint"),
    ],
)
def test_an_impossible_change_says_why(question, reason):
    with pytest.raises(Unclear, match=reason):
        outcomes(question)


@pytest.mark.parametrize("question", ["is fp16 faster", "a tpu?", "block_size_z=2", "try the aws chip"])
def test_a_near_miss_is_not_taken_for_a_knob(question):
    assert [setting.knobs for setting in parse(question, NAMES, set()).settings] == [()]


def test_real_words_are_not_corrected_and_everyday_words_are_no_values():
    assert (
        parse("what is the best way to go fast in tanks or threats", NAMES, {"tanks", "threats"}).settings
        == []
    )


@pytest.mark.parametrize(
    ("question", "negated"),
    [
        ("so the gpu won't help, right?", True),
        ("is bf16 no faster", True),
        ("wouldn't the gpu help?", False),
        ("it is not fast enough. would the gpu help?", False),
        ("would not using shmem help", False),
        ("would the gpu help or not", False),
    ],
)
def test_only_the_questions_own_negation_counts(question, negated):
    assert parse(question, NAMES).negated == negated


PIECES = (
    "threads ranks gpu block size x y mode fast chunk shmem 0 1 2 -3 0.5 1e999 1e300 k % x2 2x by times of "
    "factor or vs than from to and not more half double off on with back , ? = _ - it ms under within twice "
    "as ² ٣"
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=9).map(" ".join) | st.text(max_size=20))
def test_any_text_gives_valid_configurations_or_a_reason(question):
    for side in read(question).sides:
        try:
            config = applied([setting.change for setting in side if setting.knobs], SPACE.default, SPACE)
        except Unclear as reason:
            assert str(reason)
        else:
            assert config in SPACE
