"""Playground: System 1's pick, System 2's moves, and questions. It runs nothing."""

import json
from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.decision import Decision
from autotune.core.errors import InputError
from autotune.core.run import Run
from autotune.core.values import Config, key_of
from autotune.facility.policy import ApprovalPolicy, Level
from autotune.jobs.answers import prediction
from autotune.jobs.jobs import OpenJob
from autotune.jobs.suggestions import portable_command
from autotune.reports import markup
from autotune.reports.card import what_to_run
from autotune.stats.capacity import at_its_level

from ..schemas import AskBody
from . import links
from .estimates import estimate_tiles, result_text
from .events import in_browser, show_meanwhile
from .knobs import KnobForm
from .page import Page, Updates, Values, View
from .refusals import problem

TITLE = links.PLAYGROUND
_MOST_OPTIONS = 8
_BEFORE_ASKING = markup.hint("Questions start from the configuration above. Asking runs nothing.")
_IN_A_SESSION = {
    Level.AUTO: "Runs unasked",
    Level.CONFIRM: "Needs confirming",
    Level.ESCALATE: "Is escalated",
}


def _measured(job: OpenJob) -> dict[str, Run]:
    """The job's results by configuration. One with a ramp is found both with its level and without."""
    measured: dict[str, Run] = {}
    for run in job.runs():
        result = at_its_level(run)
        measured[key_of(run.config)] = result
        measured[key_of(result.config)] = result
    return measured


def _runners_up(pick: Decision, measured: dict[str, Run]) -> list[list[Markup]]:
    rows = []
    for other in pick.runners_up[:_MOST_OPTIONS]:
        run = measured.get(key_of(other["config"]))
        config = run.config if run else other["config"]
        if config != pick.config:
            rows.append([markup.changes(config, pick.config), result_text(other.get("expected"), run)])
    return rows


def _pick(job: OpenJob, pick: Decision, policy: ApprovalPolicy) -> Markup:
    measured = _measured(job)
    figures = {
        "Chance within 5% of best": f"{pick.confidence:.0%}" if pick.expected else markup.muted("unknown"),
        **estimate_tiles(pick.expected, pick.failure_risk, measured.get(key_of(pick.config))),
        "In a session": _IN_A_SESSION[policy.judge(pick)[0]],
    }
    rows = _runners_up(pick, measured)
    return markup.card(
        markup.heading(
            markup.join("System 1's pick ", markup.badge("familiar" if pick.familiar else "unfamiliar"))
        ),
        markup.hint(f"The likeliest best configuration of {job.job}, for the {job.objective}."),
        job.objective.several
        and markup.hint(f"This view looks at {job.objective.metric} alone. Results has the frontier."),
        markup.chips(pick.config),
        markup.tiles(figures),
        markup.bullets(pick.reasons),
        what_to_run(pick.config, portable_command(job, pick.config)),
        rows and markup.table(["Runners-up differ in", "Result"], rows),
    )


def _moves(decision: Decision, origin: Config) -> Markup:
    options = sorted(decision.options, key=lambda option: -option["probability"])
    # Where nothing is known, every option has the same share, and that is no chance of being right.
    is_guess = decision.expected is None and len({round(o["probability"], 6) for o in options}) == 1
    rows = [
        [
            markup.changes(o["config"], origin, "Stop here"),
            markup.muted("unknown") if is_guess else markup.bar(o["probability"]),
        ]
        for o in options[:_MOST_OPTIONS]
    ]
    return markup.join(
        markup.table(["Move", "Chance that it is right"], rows, of=len(options)),
        markup.bullets(decision.reasons),
    )


def _answer(answer: dict[str, Any], asked: AskBody) -> Markup:
    figures = {
        "Answer": answer["answer"],
        "Confidence": None if answer["answer"] == "unclear" else f"{answer['confidence']:.0%}",
        "Source": answer["source"],
    }
    return markup.join(
        markup.tiles(figures),
        Markup('<p class="at-lines">{}</p>').format(answer["explanation"]),
        markup.hint(f"For “{asked.question}”, asked of {asked.workload} from " + markup.chips(asked.config)),
    )


def build(page: Page) -> None:
    service = page.service
    picker = page.picker
    view = View(page, TITLE)
    with view.body:
        with gr.Row():
            with gr.Column(min_width=400):
                pick = gr.HTML()
                again = gr.Button("Predict again", size="sm", elem_classes="at-fit")
            with gr.Column(min_width=400), gr.Column(elem_classes="at-card"):
                gr.HTML(
                    markup.heading("System 2's next move")
                    + markup.hint("The best single change from this configuration:")
                )
                knobs = KnobForm()
                moves = gr.HTML()
        with gr.Column(elem_classes="at-card"):
            gr.HTML(markup.heading("Ask about this job"))
            with gr.Row(elem_classes="at-actions"):
                question = gr.Textbox(
                    label="Question",
                    show_label=False,
                    container=False,
                    placeholder="What should I change next?",
                    max_lines=1,
                )
                send = gr.Button("Ask", variant="primary", scale=0, min_width=90)
            answer = gr.HTML(_BEFORE_ASKING)

    def draw(values: Values) -> Updates:
        job = picker.open(values)
        tuner = job.tuner()
        config, form = knobs.settled(values, job, job.space.default)
        try:
            origin = job.space.complete(config)
            advice = _moves(tuner.decide(origin), origin)
        except InputError as error:
            advice = problem(error)
        return {**form, pick: _pick(job, prediction(job), service.settings.policy), moves: advice}

    def ask(values: Values) -> Markup:
        job = picker.open(values)
        config, _ = knobs.settled(values, job, job.space.default)
        asked = AskBody(**picker.job(values), question=(values[question] or "").strip(), config=config)
        return _answer(service.ask(asked), asked)

    view.draw_with(
        draw, [pick, moves], controls=[knobs.box], follows=[again.click, page.milestone.change], of_job=True
    )
    in_browser([knobs.box.input, *picker.changes], f"() => {json.dumps(_BEFORE_ASKING)}", outputs=[answer])
    asking = [question.submit, send.click]
    show_meanwhile(asking, answer, "Thinking. The first question takes longer: it loads a model.")
    page.fill(asking, ask, answer, [knobs.box, question])
