import shlex
import shutil
import socket
from dataclasses import replace

import pytest
from commandline import autotune, autotune_json

from autotune.core.errors import InputError
from autotune.core.run import Run, Status
from autotune.jobs.jobs import open_job
from autotune.questions.answer import ask

SPEC = """
name = "solver"
run = "touch ran"

[inputs]
size = 100

[knobs]
threads = [1, 2, 4, 8]
device = ["cpu", "cuda"]
precision = ["fp32", "bf16"]

[metrics]
gflops = { regex = 'GFLOP/s: (\\S+)' }

[aliases]
"device=cuda" = ["big iron"]
"""


def record(job):
    """Threads help up to 4 on the CPU, the GPU is ten times faster, and bf16 crashes on the CPU."""
    runs = []
    for config in job.space.listed:
        run = Run(job.job, config, fingerprint=job.fingerprint)
        if config["device"] == "cuda":
            seconds = 0.04 if config["precision"] == "bf16" else 0.08
        else:
            seconds = {1: 0.8, 2: 0.4, 4: 0.2, 8: 0.203}[config["threads"]]
        seconds *= job.job.inputs["size"] / 100
        if (config["device"], config["precision"]) == ("cpu", "bf16"):
            runs.append(replace(run, status=Status.CRASHED, reason="no bf16 kernel"))
        else:
            samples = tuple(seconds * share for share in (0.99, 1, 1.01))
            runs.append(replace(run, metrics={"seconds": seconds, "gflops": 8 / seconds}, samples=samples))
    job.store.add_all(runs)
    return job


@pytest.fixture
def spec(tmp_path, trained_home):
    path = tmp_path / "solver.toml"
    path.write_text(SPEC)
    return path


@pytest.fixture
def job(spec):
    return record(open_job(spec))


MEASURED = [
    ("Would the graphics card speed this up?", "yes", "change_helps"),
    ("is big iron slower", "no", "change_helps"),
    ("so more threads won't help, right?", "no", "change_helps"),
    ("would bfloat16 help", "no", "change_helps"),
    ("on the gpu, would bfloat16 help", "yes", "change_helps"),
    ("would 2 threads be faster or slower", "faster", "change_helps"),
    ("would 2 threads be 3x faster", "no", "change_helps"),
    ("do threads matter", "yes", "change_helps"),
    ("is 2 threads faster than 4", "no", "compare"),
    ("2 or 4 threads?", 4, "compare"),
    ("which is slower, cpu or gpu", "cpu", "compare"),
    ("8 threads or the gpu", "device=cuda", "compare"),
    ("how many threads should i use", 4, "best_value"),
    ("best precision on the gpu", "bf16", "best_value"),
    ("what should I change next", "device=cuda", "next_move"),
    ("is this close to the best", "no", "near_best"),
    ("any room for improvement", "yes", "near_best"),
    ("will bf16 crash", "yes", "will_fail"),
    ("does bf16 work on the gpu", "yes", "will_fail"),
    ("how long with 2 threads", 0.4, "estimate"),
    ("how many gflops with 2 threads", 20, "estimate"),
    ("how much faster is the gpu", 10, "estimate"),
    ("will it finish in under 500 ms", "no", "estimate"),
    ("have you seen this job before", "yes", "familiar"),
]


def test_each_kind_is_answered_from_measured_runs(job, spec):
    answers = [(question, ask(job, question)) for question, _, _ in MEASURED]
    assert [(question, a.answer, a.kind) for question, a in answers] == MEASURED
    assert {answer.source for _, answer in answers} == {"measured"}
    assert not (spec.parent / "ran").exists()


def test_an_answer_restates_the_question_and_gives_its_evidence(job):
    answer = ask(job, "gpu faster?", {"threads": "2"})
    assert answer.understood == "Is device=cuda faster than device=cpu (with threads=2 precision=fp32)?"
    assert (
        answer.evidence == "measured: 80 ms with device=cuda, against 400 ms with device=cpu (5 times faster)"
    )
    assert answer.confidence > 0.85


def test_at_the_best_the_next_move_is_to_stop(job):
    best = {"device": "cuda", "precision": "bf16"}
    assert ask(job, "what next", best).answer == "stop"
    assert ask(job, "is this near the best", best).answer == "yes"


def test_a_difference_within_noise_is_unclear(job):
    for question in ("would doubling the threads help", "4 or 8 threads"):
        answer = ask(job, question, {"threads": 4})
        assert (answer.answer, answer.source) == ("unclear", "measured")
        assert "within noise" in answer.explanation
        assert "--set threads=8" in answer.command


def test_what_the_job_lacks_is_unclear_with_the_reason(job):
    reasons = {
        "would a bigger batch size help": "no knob or value 'batch size'",
        "will it crash with jemalloc": "no knob or value 'jemalloc'",
        "how long with unroll_factor=4": "no knob or value 'unroll_factor'",
        "would 64 threads help": "it takes 1, 2, 4, 8",
        "would the gpu use less energy": "no metric for 'energy'",
        "how long at size 500": "--input size=500",
        "what is the capital of norway": "not a question about tuning",
    }
    for question, reason in reasons.items():
        answer = ask(job, question)
        assert (answer.answer, answer.source, answer.confidence) == ("unclear", None, 0), question
        assert reason in answer.explanation


def test_options_come_back_as_they_were_given(job):
    assert ask(job, "which is fastest", options=["Two threads", "the GPU", "keep it"]).answer == "the GPU"
    assert ask(job, "how many threads", options=["1", "2"]).answer == "2"
    assert ask(job, "would bf16 help", options=["Faster", "Slower", "About the same"]).answer == "Slower"
    assert "'a pony'" in ask(job, "which is fastest", options=["the GPU", "a pony"]).explanation


def test_the_objective_sets_what_better_means(spec):
    spec.write_text(SPEC + '[objective]\nmaximize = "gflops"\nlimits = ["gflops <= 150"]\n')
    job = record(open_job(spec))
    assert ask(job, "would more threads help").answer == "yes"
    assert ask(job, "does the gpu lower the gflops").answer == "no"
    assert ask(job, "how long does it take").answer == 0.8
    answer = ask(job, "would bf16 help", {"device": "cuda"})
    assert answer.answer == "no"
    assert "broke the limit gflops <= 150" in answer.evidence


def test_an_unmeasured_size_is_predicted_from_the_others(spec):
    for size in (50, 100, 200, 400):
        record(open_job(spec, {"size": size}))
    job = open_job(spec, {"size": 150})
    answers = [ask(job, question) for question in ("would the gpu help", "will bf16 crash", "how long")]
    assert [answer.answer for answer in answers] == ["yes", "yes", pytest.approx(1.2, rel=0.2)]
    assert {answer.source for answer in answers} == {"predicted"}
    assert "device=cuda won in 4 of 4 similar jobs" in answers[0].evidence
    tie = ask(job, "would 8 threads help", {"threads": 4})
    assert (tie.answer, tie.source) == ("unclear", "predicted")


def test_an_unknown_word_lowers_the_confidence(job):
    plain, odd = (ask(job, f"would the gpu be faster{words}") for words in ("", " on tuesdays"))
    assert plain.answer == odd.answer == "yes"
    assert odd.confidence < 0.85 < plain.confidence


def test_an_unfamiliar_job_gets_a_command_and_new_runs_are_seen(spec):
    job = open_job(spec)
    answer = ask(job, "would more threads help")
    assert (answer.answer, answer.source) == ("unclear", None)
    first = shlex.split(answer.command.split("; ")[0])
    assert first[:7] == ["autotune", "tune", str(spec), "--input", "size=100", "--set", "threads=2"]
    assert ask(job, "do you know this job").answer == "no"
    assert ask(record(job), "would more threads help").answer == "yes"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["  "], "is empty"),
        (["why " * 500], "at most 1,000 characters"),
        (["faster?", {"thread": 2}], "did you mean 'threads'"),
        (["which?", None, ["cpu"]], "2 to 32 options"),
    ],
)
def test_bad_input_is_refused(spec, arguments, message):
    with pytest.raises(InputError, match=message):
        ask(open_job(spec), *arguments)


def test_the_command_uses_the_saved_classifier_without_the_network_or_ray(
    job, spec, home, trained_home, monkeypatch
):
    shutil.copytree(trained_home / "questions", home / "questions")
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.setblocking(False)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.getsockname()[1]}")
        monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        done = autotune("ask", spec, "--set", "threads=2", "would the graphics card help?")
        with pytest.raises(BlockingIOError):
            hub.accept()
    assert done.stdout.startswith("yes (confidence 9")
    assert "80 ms with device=cuda, against 400 ms" in done.stdout
    assert "warning: training" not in done.stderr
    assert not any(line.endswith((" ray", " transformers")) for line in done.stderr.splitlines())


def test_offline_without_a_model_the_message_says_what_to_do(spec, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.delenv("AUTOTUNE_QUESTION_MODEL", raising=False)
    assert (
        "set AUTOTUNE_QUESTION_MODEL to its folder"
        in autotune_json("ask", spec, "faster?", status=1)["error"]
    )
