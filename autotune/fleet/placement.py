"""Which machine a task should go to, and why each other one lost."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from autotune.core.values import Config, format_seconds
from autotune.jobs.jobs import OpenJob
from autotune.stats.objective import Objective

# With no history on any machine, all are taken to be equally fast, so the shortest queue wins.
_ASSUMED_SECONDS = 60.0


@dataclass(frozen=True)
class Offer:
    """What one node would make of a task."""

    node: str
    machine: str
    queue_seconds: float = 0.0
    config: Config | None = None
    seconds: float | None = None
    usd_per_hour: float | None = None
    # Why it cannot take the task; after `rank`, also why it lost. Empty for the winner.
    reason: str = ""
    # True where no run tells how long it takes there, so that `seconds` is only what `rank` assumed.
    assumed: bool = False

    @property
    def finish(self) -> float:
        return self.queue_seconds + (self.seconds or 0.0)

    @property
    def usd(self) -> float | None:
        return (
            None
            if self.usd_per_hour is None or self.seconds is None
            else self.usd_per_hour * self.seconds / 3600
        )

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "usd": self.usd}


def forecast(job: OpenJob) -> tuple[Config, float | None]:
    """System 1's pick for the job's machine, and the seconds that it should take there."""
    tuner = job.tuner()
    config = tuner.predict().config
    clock = tuner if job.objective == Objective() else replace(job, objective=Objective()).tuner()
    return config, clock.estimate([config])[0].value


def rank(offers: Sequence[Offer], *, cheapest: bool = False) -> list[Offer]:
    """Sorts the offers, best first. If any node can take the task, each but the first has a reason."""
    if cheapest:
        offers = [
            o if o.reason or o.usd_per_hour is not None else replace(o, reason="it has no price")
            for o in offers
        ]
    known = [offer.seconds for offer in offers if offer.seconds is not None]
    assumed = statistics.median(known) if known else _ASSUMED_SECONDS
    able = [
        replace(offer, seconds=offer.seconds or assumed, assumed=not offer.seconds)
        for offer in offers
        if not offer.reason
    ]
    able.sort(key=lambda offer: (offer.usd if cheapest else 0, offer.finish))
    losers = [replace(offer, reason=_why_it_lost(offer, able[0], cheapest)) for offer in able[1:]]
    return [*able[:1], *losers, *(offer for offer in offers if offer.reason)]


def _why_it_lost(offer: Offer, winner: Offer, cheapest: bool) -> str:
    reason = _comparison(offer, winner, cheapest)
    unknown = list(dict.fromkeys(each.machine for each in (offer, winner) if each.assumed))
    return f"{reason}; the time on {' and '.join(unknown)} is only assumed" if unknown else reason


def _comparison(offer: Offer, winner: Offer, cheapest: bool) -> str:
    if cheapest and offer.usd != winner.usd:
        return f"it would cost ${offer.usd:.3g}, against ${winner.usd:.3g}"
    if offer.finish == winner.finish:
        return "it would finish no sooner"
    queue = f" ({format_seconds(offer.queue_seconds)} of that in its queue)" if offer.queue_seconds else ""
    return (
        f"it would finish in {format_seconds(offer.finish)}{queue}, against {format_seconds(winner.finish)}"
    )
