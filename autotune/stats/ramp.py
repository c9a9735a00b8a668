"""Chooses the loads of one start of a server, until a level has been found and has held."""

import math
from collections.abc import Sequence

from autotune.core.curve import Leads, Load
from autotune.stats.gauge import Gauge
from autotune.stats.survey import Survey

# A start gets so many loads. It gets more only while none has held, or the last one failed.
MOST_LOADS = 8


class Ramping:
    """Chooses the loads of one start. It closes with a fresh load at the level that it recommends."""

    def __init__(self, levels: Sequence[float], gauge: Gauge, leads: Leads) -> None:
        self._levels = gauge.allowed(levels)
        self._gauge = gauge
        self._leads = leads
        self._earlier = [load for load in leads.loads if load.level in self._levels]
        self.loads: list[Load] = []
        self._has_looked_again = False
        # Whether the last load was meant to be the last.
        self._was_closing = False

    def next_level(self) -> float | None:
        """None when it is done. Add each load to `loads` before asking again."""
        loads = [*self._earlier, *self.loads]
        if not loads:
            middle = math.sqrt(self._levels[0] * self._levels[-1])
            start = self._leads.start or middle
            return min(self._levels, key=lambda level: abs(math.log(level / start)))
        if len(self._levels) == 1:
            return None if self.loads else self._levels[0]
        survey = Survey(self._levels, self._gauge, loads, self._leads)
        has_room = len(self.loads) < MOST_LOADS - 1
        last = self.loads[-1] if self.loads else None
        if last and not last.failure and len(self.loads) >= MOST_LOADS and self._gauge.holds(self.chosen):
            return None
        may_close = last is not None and self._gauge.holds(last) and survey.knows_the_noise
        if self._was_closing and may_close:
            return None

        self._was_closing = False
        level = survey.to_explore() if has_room else None
        if level is None and has_room and self._earlier and not self._has_looked_again:
            self._has_looked_again = True
            level = survey.to_measure_again()
        if level is not None:
            return level

        # A load that only shows the noise may change the margin, and so the level.
        self._was_closing = survey.knows_the_noise
        level = (len(self.loads) == MOST_LOADS - 1 and survey.likely_edge()) or survey.best()
        if last is None:
            return level
        if may_close and last.level == level:
            return None
        return self._one_that_may_hold(level, loads)

    @property
    def chosen(self) -> Load:
        """The last load. If that did not hold and no other may follow, the nearest below it that did."""
        last = self.loads[-1]
        held = [load for load in self.loads if load.level < last.level and self._gauge.holds(load)]
        if self._gauge.holds(last) or last.failure or not held:
            return last
        return max(held, key=lambda load: load.level)

    def _one_that_may_hold(self, level: float, loads: Sequence[Load]) -> float | None:
        """The level, unless it is no use trying again; then a lower one. None if there is none."""
        assert self.loads
        is_at_the_lowest = self.loads[-1].level == self._levels[0]
        if len(self.loads) >= 2 * MOST_LOADS:
            return None
        has_ever_held = any(self._gauge.holds(load) for load in loads if load.level == level)
        broken = [load.level for load in self.loads if not self._gauge.holds(load)]
        if level not in broken or (has_ever_held and broken.count(level) < 2 and level > self._levels[0]):
            return level
        if is_at_the_lowest:
            # A break that no lower level can avoid is for the sweep to judge.
            return None
        place = min(level, self.loads[-1].level) / 1.5 ** max(1, len(self.loads) - MOST_LOADS + 1)
        lower = [each for each in self._levels if each <= place]
        return lower[-1] if lower else self._levels[0]
