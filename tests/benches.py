"""Benches without Ray: one that runs real processes, and one that only reports a formula's times."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

from autotune.core.run import Status
from autotune.core.trial import Outcome
from autotune.jobs.jobs import open_job
from autotune.jobs.recorded import remember
from autotune.measure.machine import allowed_cores, this_machine
from autotune.measure.process.handle import Keeper
from autotune.session.bench import Finished
from autotune.session.request import Request
from autotune.session.session import Session
from autotune.session.watcher import Watcher
from autotune.workloads.trials import Place, make_trial


class FormulaBench:
    """`formula(config)` gives seconds, metrics, or None for a crash."""

    def __init__(self, formula):
        self.formula, self.orders, self.pending = formula, [], []

    def has_room(self):
        return not self.pending

    def start(self, order):
        self.orders.append(order)
        self.pending.append(order)

    def finished(self, timeout):
        orders, self.pending = self.pending, []
        return [Finished(order, self.outcome(order), "node") for order in orders]

    def outcome(self, order):
        value = self.formula(order.config)
        if value is None:
            return Outcome(Status.CRASHED, reason="crashed")
        metrics = value if isinstance(value, dict) else {"seconds": value}
        return Outcome(
            metrics=metrics, samples=(metrics["seconds"],), telemetry={"cost_seconds": metrics["seconds"]}
        )

    def abandon(self):
        self.pending = []

    def keep_one_node(self):
        pass

    def paused(self):
        return contextlib.nullcontext()


class ProcessBench(FormulaBench):
    def __init__(self, job, runner):
        super().__init__(None)
        self.job, self.runner, self.threads = job, runner, ThreadPoolExecutor(1)

    def start(self, order):
        job = self.job
        place = Place(this_machine(), self.runner.work)
        trial = make_trial(job.workload, order.config, job.job.inputs, place, reference=order.reference)
        cpus = job.workload.resources(order.config, job.job.inputs, job.machine).cpus
        trial = replace(
            trial,
            cores=tuple(allowed_cores()[:cpus]),
            expected=order.expected,
            best_seconds=order.best_seconds,
            cutoff=order.best_seconds and max(order.best_seconds * 10, order.best_seconds + 2),
            allowance=min(order.allowance, 0.05),
        )
        self.pending.append((order, self.threads.submit(self.runner.run, trial)))

    def finished(self, timeout):
        if not self.pending or not wait([self.pending[0][1]], timeout).done:
            return []
        order, future = self.pending.pop()
        return [Finished(order, future.result(), "node")]

    def abandon(self):
        self.runner.cancel()
        wait([future for _, future in self.pending])
        self.pending = []


def run_on(bench, job, watcher=None, **options):
    remember(job.workload, job.space, job.fingerprint, job.store)
    request = Request(job.workload, **options)
    return Session(job, request, bench, watcher or Watcher(), time.monotonic()).run()


@contextlib.contextmanager
def process_bench(target, inputs=None):
    job = open_job(target, inputs)
    with Keeper(job.workload.spec.preload) as runner:
        yield ProcessBench(job, runner)


def sweep_here(target, inputs=None, **options):
    """A whole sweep on real processes."""
    with process_bench(target, inputs) as bench:
        return run_on(bench, bench.job, **options)


def statuses(result, knob):
    return {run.config[knob]: str(run.status) for run in result.runs}
