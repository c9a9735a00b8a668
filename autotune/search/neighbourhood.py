"""The configurations that steps of one knob lead to from a given one."""

import itertools
from dataclasses import dataclass

import numpy as np

from autotune.core.values import Config
from autotune.models.moves import link_table
from autotune.search.beliefs import Beliefs

_MOST_CONFIGS = 120
_MOST_MOVES = 300


@dataclass(frozen=True)
class Neighbourhood:
    """Configurations around a start. It comes first, then the moves from it, then what lies beyond them."""

    configs: list[Config]
    codes: np.ndarray
    links: np.ndarray
    moves: list[int]


def _first_moves(beliefs: Beliefs, start: Config) -> dict[str, Config]:
    moves = beliefs.candidates.neighbours(start)
    if len(moves) <= _MOST_MOVES:
        return moves
    prediction = beliefs.predict(beliefs.encoding.codes(list(moves.values())))
    items = list(moves.items())
    return dict(
        items[row] for row in np.argsort(-prediction.mean - prediction.std, kind="stable")[:_MOST_MOVES]
    )


def neighbourhood(beliefs: Beliefs, start: Config) -> Neighbourhood:
    """Walks outwards from `start`, breadth first, until enough configurations are found."""
    candidates = beliefs.candidates
    first_moves = _first_moves(beliefs, start)
    configs = [start]
    index_of = {candidates.spelling(start): 0}
    links = []
    for config in configs:
        full = len(configs) >= _MOST_CONFIGS + len(first_moves)
        others = first_moves if config is start else {} if full else candidates.neighbours(config)
        row = []
        for spelling, other in itertools.islice(others.items(), _MOST_MOVES):
            row.append(index_of.setdefault(spelling, len(configs)))
            if row[-1] == len(configs):
                configs.append(other)
        links.append(row)
    return Neighbourhood(configs, beliefs.encoding.codes(configs), link_table(links), links[0])
