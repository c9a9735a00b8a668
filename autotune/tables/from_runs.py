"""Makes a dispatch table from runs, and holds it to what sweeps have settled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from autotune.core.case import Case
from autotune.core.input_tests import Test
from autotune.core.run import Run
from autotune.core.values import Config, Inputs, key_of
from autotune.jobs.input_sets import joint_tuner
from autotune.jobs.jobs import OpenJob
from autotune.stats.verdict import Verdict
from autotune.tables.fit import fit_table
from autotune.tables.rule import Branch, DispatchRule, Node
from autotune.tables.table import MOST_CONFIGS, Table


@dataclass(frozen=True)
class Settled:
    """What the model is not free to choose."""

    # The table gives each of these inputs its configuration.
    picks: Sequence[Case] = ()
    # If there are any, the tree chooses among these configurations alone.
    among: Sequence[Config] = ()
    # Nothing is valid on these inputs, so a look-up there is an error.
    barren: Sequence[Inputs] = ()

    @classmethod
    def by(cls, verdict: Verdict, jobs: Sequence[OpenJob], barren: Sequence[Inputs] = ()) -> "Settled":
        """Gives what the verdict of a sweep over these jobs has settled."""
        picks = [Case(row.inputs, row.config) for row in verdict.rows]
        if verdict.scope == "one_config":
            return cls(picks, [verdict.points[0].run.config])
        if verdict.kind == "better" or verdict.provisional:
            return cls(picks, barren=barren)
        # Nothing was shown to be better, so the defaults ship.
        defaults = [Case(job.job.inputs, job.space.default) for job in jobs]
        distinct = {key_of(case.config): case.config for case in defaults}
        return cls(defaults if len(distinct) > 1 else picks, list(distinct.values()), barren)


def table_from_runs(
    jobs: Sequence[OpenJob],
    weights: Sequence[float],
    runs: Iterable[Run],
    settled: Settled,
    most_configs: int = MOST_CONFIGS,
    *,
    forecast: bool = True,
) -> Table:
    """Fits a table to the runs of these jobs, which are of one machine and have the table's objective."""
    tuner = joint_tuner(jobs, weights)
    tuner.grid.add_all(runs)
    table = fit_table(tuner, most_configs, forecast=forecast, picks=settled.picks, among=settled.among)
    [(machine, rule)] = table.rules.items()
    names = [name for name in table.inputs if name not in table.defaults]
    for case in settled.picks:
        rule = _with_pick(rule, case, names)
    barren = tuple({name: inputs[name] for name in table.inputs} for inputs in settled.barren)
    entries = tuple(
        replace(entry, fails_on=(*entry.fails_on, *(row for row in barren if row not in entry.fails_on)))
        for entry in rule.entries
    )
    return replace(table, workload=jobs[0].job.workload, rules={machine: replace(rule, entries=entries)})


def _with_pick(rule: DispatchRule, case: Case, names: Sequence[str]) -> DispatchRule:
    """Where the tree picks another configuration for the case's inputs, adds an exception for just those."""
    numbers = {key_of(entry.config): number for number, entry in enumerate(rule.entries)}
    picked = rule.pick(case.inputs)
    wanted = numbers.get(key_of(case.config))
    if wanted is None or (picked and key_of(picked.config) == key_of(case.config)):
        return rule

    def amended(node: Node) -> Node:
        if not isinstance(node, Branch):
            exception: Node = wanted
            for name in names:
                exception = Branch(Test("equals", (name,), case.inputs[name]), exception, node)
            return exception
        if node.test.holds(case.inputs):
            return replace(node, then=amended(node.then))
        return replace(node, otherwise=amended(node.otherwise))

    return replace(rule, tree=amended(rule.tree))
