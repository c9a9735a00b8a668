"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), grown level by level, all at once.

A search grows a new forest on a few dozen runs at every step, where a library's start-up and its cost for
each tree would be most of the search's time.

Notation:
    n, m, F   observed rows, queried rows, and features
    nodes     the node that each observed row is in, tree after tree (trees * n,)
    places    the same for the queried rows (trees, m)
"""

import numpy as np

_TREES, _DEPTH, _SPLITS_TRIED = 12, 7, 6


def predict_by_trees(
    features: np.ndarray, targets: np.ndarray, queries: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each tree's prediction for each query (trees, m)."""
    rows, nodes = np.tile(np.arange(len(targets)), _TREES), np.repeat(np.arange(_TREES), len(targets))
    places, asked = np.repeat(np.arange(_TREES)[:, None], len(queries), axis=1), np.arange(len(queries))
    for _ in range(_DEPTH):
        sizes = np.bincount(nodes)
        starts = np.cumsum(sizes) - sizes
        # A cut between two of a node's rows, in a feature where they differ, leaves neither side empty.
        first, step = rng.random((2, _SPLITS_TRIED, len(sizes)))
        first = (first * sizes).astype(int)
        one, other = (
            rows[starts + first],
            rows[starts + (first + 1 + (step * (sizes - 1)).astype(int)) % sizes],
        )
        order = rng.random((_SPLITS_TRIED, 1, features.shape[1]), dtype=np.float32) + rng.random(
            (len(sizes), features.shape[1]), dtype=np.float32
        )
        columns = np.argmax((features[one] != features[other]) * (order - np.floor(order)), axis=2)
        low, high = np.sort([features[one, columns], features[other, columns]], axis=0)
        cuts = np.where(low < high, low + (high - low) * rng.uniform(0.01, 0.99, low.shape), np.inf)
        above = features[rows, columns[:, nodes]] > cuts[:, nodes]
        counts, sums = (np.add.reduceat(above * each, starts, axis=1) for each in (1, targets[rows]))
        rest = np.add.reduceat(targets[rows], starts) - sums
        best = np.argmax(sums**2 / np.maximum(counts, 1) + rest**2 / np.maximum(sizes - counts, 1), axis=0)
        column, cut = (each[best, np.arange(len(sizes))] for each in (columns, cuts))
        children = 2 * nodes + above[best[nodes], np.arange(len(nodes))]
        numbers = np.cumsum(np.bincount(children, minlength=2 * len(sizes)) > 0) - 1
        places = numbers[2 * places + (queries[asked, column[places]] > cut[places])]
        by_node = np.argsort(children, kind="stable")
        rows, nodes = rows[by_node], numbers[children[by_node]]
    return (np.bincount(nodes, targets[rows]) / np.bincount(nodes))[places]
