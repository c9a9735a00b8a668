"""The names of columns and keys, whatever their letter case and the separators between their words."""

import re
from functools import lru_cache


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Splits a name into words: `runTime (ms)` gives run, time, ms."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def normal_name(name: str) -> str:
    return "_".join(words_of(name))
