"""One sweep over many inputs: resume, search, confirm, report."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from autotune.core.errors import AutotuneError, InputError
from autotune.core.finding import Speedup
from autotune.core.run import Status
from autotune.core.values import digest_of, format_config, format_count
from autotune.jobs.data_files import data_file_warnings
from autotune.jobs.environment import environment_warnings
from autotune.jobs.input_sets import save_input_set
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.searches import note_stop
from autotune.runners.runner import Runner
from autotune.runners.scheduler import OutOfTime
from autotune.runners.watcher import Watcher
from autotune.session.many.confirm import InputFinding, JointConfirmation, JointFinding
from autotune.session.many.request import ManyInputs
from autotune.session.many.result import JointResult
from autotune.session.many.searching import JointSearch
from autotune.session.request import Request
from autotune.session.session import DEFAULT_BUDGET
from autotune.session.warnings import warnings_of
from autotune.space.space import MOST_LISTED
from autotune.tables.fit import fit_table
from autotune.tables.table import Table

_KIND = "joint-verdicts"
_PAIRS_PER_INPUT, _MOST_PAIRS = 8, 1000
# Under a time limit, the search gets this share of it. A round of the confirmation runs every input twice.
_SEARCH_SHARE = 0.6
_LEAST_ALLOWANCE_SECONDS = 3.0
_MOST_WARNINGS = 8


def budget_of(jobs: Sequence[RunnableJob], request: Request) -> int:
    sizes = [len(job.space.listed) for job in jobs if job.space.listed is not None]
    if request.exhaustive and len(sizes) < len(jobs):
        raise InputError(
            f"--exhaustive needs at most {MOST_LISTED:,} configurations; give a --budget instead"
        )
    usual = min(max(DEFAULT_BUDGET, _PAIRS_PER_INPUT * len(jobs)), _MOST_PAIRS)
    most = request.budget or (sum(sizes) + MOST_LISTED if request.exhaustive or request.seconds else usual)
    return min(most, sum(sizes)) if len(sizes) == len(jobs) else most


class JointSession:
    """`began` is when the request's time limit started, by `time.monotonic`."""

    def __init__(
        self,
        jobs: Sequence[RunnableJob],
        many: ManyInputs,
        request: Request,
        runner: Runner,
        watcher: Watcher,
        began: float,
    ) -> None:
        self._jobs, self._many, self._runner, self._watcher = jobs, many, runner, watcher
        self._first, self._began, self._seconds = jobs[0], began, request.seconds or math.inf
        self._search = JointSearch(jobs, many, request, runner, watcher, budget_of(jobs, request))
        about = [
            [job.job.key for job in jobs],
            asdict(many),
            self._first.fingerprint,
            self._first.objective.key,
        ]
        self._name = digest_of(about)

    def run(self) -> JointResult:
        search, finding, interrupted = self._search, None, False
        save_input_set(self._jobs, self._many.weights)
        self._watcher.started(self._first, search.budget)
        for lane in search.lanes.values():
            for evidence in lane.measuring.observations:
                self._watcher.measured(evidence, True)
        try:
            search.end_by(self._began + self._seconds * _SEARCH_SHARE)
            reason = search.run()
            note_stop(self._first, reason, inputs=len(self._jobs))
            search.end_by(self._began + self._seconds)
            finding = self._standing_verdict() or self._confirm()
        except KeyboardInterrupt:
            interrupted, reason = True, "interrupted"
            note_stop(self._first, reason, inputs=len(self._jobs))
        finally:
            search.abandon()
            search.noting.close()
            self._first.store.seal()
        return self._result(finding, reason, interrupted)

    def _evidence_mark(self) -> str:
        evidence = (each for lane in self._search.lanes.values() for each in lane.measuring.observations)
        return digest_of(sorted(run.id for each in evidence for run in each.observations))

    def _standing_verdict(self) -> JointFinding | None:
        """The stored one, if nothing has run since."""
        stored = self._first.store.document(_KIND, self._name)
        if stored is None or stored["evidence"] != self._evidence_mark():
            return None
        rows = [InputFinding(**_with_speedup(row)) for row in stored["finding"]["rows"]]
        return replace(JointFinding(**_with_speedup(stored["finding"])), rows=rows)

    def _confirm(self) -> JointFinding | None:
        spent = sum(lane.measuring.seconds_spent for lane in self._search.lanes.values())
        try:
            finding = JointConfirmation(
                self._search, self._many, max(_LEAST_ALLOWANCE_SECONDS, spent / 2)
            ).run()
        except OutOfTime:
            return None
        if finding:
            content = {"evidence": self._evidence_mark(), "finding": asdict(finding)}
            self._first.store.save_document(_KIND, self._name, content)
        return finding

    def _table(self) -> Table | None:
        with suppress(AutotuneError):
            return replace(fit_table(self._search.tuner), workload=self._first.job.workload)
        return None

    def _result(self, finding: JointFinding | None, stop_reason: str, interrupted: bool) -> JointResult:
        lanes, one_config = self._search.lanes.values(), self._many.one_config
        table = None if one_config else self._table()
        if finding is None:
            config = self._search.tuner.best() if one_config else None
            found = config is not None or table is not None
            finding = JointFinding(
                "no_difference" if found else "no_valid_config", config, confirmed=not found
            )
        runs = [each for lane in lanes for each in lane.measuring.observations]
        old = {run.id for lane in lanes for run in lane.earlier}
        usable = [lane for lane in lanes if lane.usable]
        return JointResult(
            workload=self._first.job.workload,
            machine=self._first.job.machine,
            objective=self._first.objective,
            many=self._many,
            finding=finding,
            table=table,
            runs=runs,
            reused=frozenset(each.id for each in runs if each.observations[0].id in old),
            runner=self._runner.name,
            verified=bool(usable) and all(lane.measuring.reference.expected is not None for lane in usable),
            warnings=[*self._own_warnings(finding, table), *self._lanes_warnings()],
            interrupted=interrupted,
            stop_reason=stop_reason,
        )

    def _own_warnings(self, finding: JointFinding, table: Table | None) -> Iterator[str]:
        picks = [
            (row, rule.pick(row.inputs))
            for rule in (table.rules.values() if table else ())
            for row in finding.rows
        ]
        if moved := [(row.inputs, pick.config) for row, pick in picks if pick and pick.config != row.config]:
            inputs, config = map(format_config, moved[0])
            yield (
                f"The last runs moved the table's pick on {format_count(len(moved), 'input')}, so it is not "
                f"the one timed there: on {inputs} it is now {config}."
            )
        lanes = self._search.lanes.values()
        barren = [lane for lane in lanes if lane.is_open and not lane.busy and lane.measuring.best() is None]
        if barren and (default := barren[0].evidence(barren[0].default)):
            yield (
                f"Nothing gave a valid result on {format_count(len(barren), 'input')}, so the answer "
                f"does not hold there. On {format_config(barren[0].inputs)} the default gave {default.status}"
                f"{': ' * bool(default.reason)}{default.reason}."
            )
        if (
            finding.config
            and finding.rows
            and (unrun := len(self._jobs) - len(finding.rows) - len(barren)) > 0
        ):
            yield f"The setting did not run on {format_count(unrun, 'input')}; raise --budget to run it."
        wrong = [e for lane in lanes for e in lane.measuring.observations if e.status == Status.WRONG_RESULT]
        if wrong:
            yield (
                f"{format_config(wrong[0].config)} gave a wrong result on "
                f"{format_config(wrong[0].job.inputs)}. What does so on any input is used on none."
            )

    def _lanes_warnings(self) -> list[str]:
        """Each kind once, since it is apt to hold for every input."""
        kinds: dict[str, str] = {}
        for lane in self._search.lanes.values():
            changes = (*data_file_warnings(lane.job), *environment_warnings(lane.job))
            for text in (*changes, *warnings_of(lane.measuring, None)):
                kind = "".join(filter(str.isalpha, text))[:30]
                kinds.setdefault(kind, f"On {format_config(lane.inputs)}: {text}")
        return list(kinds.values())[:_MOST_WARNINGS]


def _with_speedup(data: dict[str, Any]) -> dict[str, Any]:
    return data | {"speedup": data["speedup"] and Speedup(**data["speedup"])}
