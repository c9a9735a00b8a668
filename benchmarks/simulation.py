"""Drives the real session with results that follow a formula, in place of processes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from autotune.api.many_inputs import for_inputs, resolved
from autotune.api.proxies import proxy_of
from autotune.core.run import Status
from autotune.core.trial import Check, Outcome
from autotune.core.values import Config
from autotune.jobs.jobs import RunnableJob, job_on, remember
from autotune.measure.machine import this_machine
from autotune.measure.results import difference, summarise
from autotune.runners.runner import Finished, Order
from autotune.runners.time_limit import TimeLimit
from autotune.runners.watcher import Watcher
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.session.session import run_sweep
from autotune.store.store import Store
from autotune.workloads.workload import Workload

# It is given the inputs and the configuration in one dict.
# Gives seconds, or metrics (with what it computed under "result"), or None for a crash.
Formula = Callable[[Config], float | Mapping[str, float] | None]


class FormulaRunner:
    """Each node has a formula of its own; a single formula is one node."""

    name = "formula"

    def __init__(self, formulas: Formula | Mapping[str, Formula]) -> None:
        self._formulas = dict(formulas) if isinstance(formulas, Mapping) else {"node": formulas}
        self._running: dict[str, Order] = {}
        self._spare: dict[str, Formula] = {}
        self.dismissed: dict[str, str] = {}
        self.orders: list[Order] = []

    def nodes(self) -> set[str]:
        return set(self._formulas)

    def idle_nodes(self) -> list[str]:
        return [node for node in self._formulas if node not in self._running]

    def start(self, order: Order, node: str) -> None:
        self.orders.append(order)
        self._running[node] = order

    def finished(self, timeout: float) -> list[Finished]:
        running, self._running = self._running, {}
        return [Finished(order, self._outcome(order, node), node) for node, order in running.items()]

    def _outcome(self, order: Order, node: str) -> Outcome:
        if (value := self._formulas[node]({**(order.inputs or {}), **order.config})) is None:
            return Outcome(Status.CRASHED, reason="exit status 1")
        metrics = dict(value) if isinstance(value, Mapping) else {"seconds": value}
        result, seconds = summarise(metrics.pop("result", 0)), metrics["seconds"]
        if order.cutoff and seconds > order.cutoff:
            return Outcome(Status.PRUNED, {"seconds": order.cutoff}, reason="cut short")
        if order.expected and (problem := difference(result, order.expected, Check())):
            return Outcome(Status.WRONG_RESULT, reason=problem)
        return Outcome(Status.OK, metrics, (seconds,), {"cost_seconds": seconds}, result=result)

    def abandon(self) -> None:
        self._running.clear()

    def dismiss(self, node: str, reason: str) -> None:
        self.dismissed[node] = reason
        del self._formulas[node]
        if not self._formulas and self._spare:
            self._formulas.update([self._spare.popitem()])

    def keep_one_node(self, preferred: str) -> None:
        kept = preferred if preferred in self._formulas else next(iter(self._formulas))
        self._spare, self._formulas = self._formulas, {kept: self._formulas.pop(kept)}

    def paused(self) -> AbstractContextManager[None]:
        return nullcontext()


def simulated_job(name: str, knobs: Mapping[str, Sequence[Any]], store: Store, **keys: Any) -> RunnableJob:
    table, folder = {"name": name, "run": "true", "knobs": knobs, **keys}, Path.cwd()
    workload = Workload.from_table(table, folder, name, source={"table": table, "folder": str(folder)})
    return job_on(workload, workload.default_inputs, this_machine(), store)


def run_on(runner: FormulaRunner, job: RunnableJob, watcher: Watcher | None = None, **options: Any) -> Result:
    request, rows, weights = resolved(Request(job.workload, **options))
    jobs = for_inputs(remember(job), rows)
    watcher = watcher or Watcher()
    proxy_inputs = proxy_of(request, watcher)
    proxy = jobs[0].with_inputs(proxy_inputs) if proxy_inputs else None
    return run_sweep(jobs, weights, request, runner, watcher, TimeLimit(request.seconds), proxy)
