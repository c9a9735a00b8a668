"""The verdict on runs that no sweep has confirmed: imported runs, told runs, or those of a stopped sweep."""

from collections.abc import Sequence

from autotune.core.evidence import Evidence
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config, key_of
from autotune.stats.objective import Objective
from autotune.stats.points import Point
from autotune.stats.rejections import problem_of, rejections
from autotune.stats.standings import Standings
from autotune.stats.verdict import SearchSummary, Verdict, tally_of


def best_so_far(results: Sequence[Evidence], objective: Objective) -> list[Evidence]:
    """The frontier of one job's results. With one metric, it has one point at most."""
    # Another tool's repeats are taken as it gave them: by their median.
    if all(result.origin == "imported" for result in results):
        return objective.frontier(results)
    return [entrant.results[0] for entrant in Standings([results], objective).safest]


def unconfirmed_verdict(
    job: Job, objective: Objective, results: Sequence[Evidence], default: Config | None
) -> Verdict:
    points = [Point.of(result, objective.metrics) for result in best_so_far(results, objective)]
    search = SearchSummary(tally_of(results), imported=all(each.origin == "imported" for each in results))
    baseline: Run | None = next((each for each in results if key_of(each.config) == key_of(default)), None)
    closest = None if points else objective.closest(results)
    best = points[0].run if points else None
    return Verdict(
        job,
        objective,
        "undecided" if points else "no_valid_config",
        points,
        provisional=True,
        baseline=Point.of(baseline, objective.metrics) if baseline else None,
        baseline_problem=problem_of(baseline, objective),
        doubts=best.doubts if best else (),
        rejected=rejections(results, objective, best.config, best.metrics[objective.metric]) if best else (),
        closest=Point.of(closest, objective.metrics) if closest else None,
        search=search,
        default=default,
    )
