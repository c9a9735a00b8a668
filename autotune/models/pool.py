"""The configurations that stand for a space, with the work that every job can share."""

from functools import cached_property

import numpy as np

from autotune.models.encoding import Encoding, identities
from autotune.models.gaussian_process import Points
from autotune.models.hyperpriors import plain_points
from autotune.models.settings import SETTINGS

Rows = np.ndarray | slice


class Pool:
    """The encoded candidates of a space. Equal pools hash alike, so that they share cached results."""

    def __init__(self, encoding: Encoding, codes: np.ndarray) -> None:
        self.encoding = encoding
        self.codes = codes
        self.ids = identities(codes)
        self._identity = encoding, self.ids.tobytes()
        self._order = np.argsort(self.ids)
        self._sorted_ids = self.ids[self._order]
        self._last_found: tuple[np.ndarray | None, np.ndarray | None] = None, None

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pool) and other._identity == self._identity

    def find(self, codes: np.ndarray) -> Rows | None:
        """Where these are in the pool; None unless all of them are in it."""
        if codes is self.codes or not len(codes):
            return slice(len(codes))
        # Several models in turn ask about the same array.
        last, rows = self._last_found
        if codes is not last:
            ids = identities(codes)
            places = np.minimum(self._sorted_ids.searchsorted(ids), len(self.ids) - 1)
            rows = self._order[places] if len(self.ids) and (self._sorted_ids[places] == ids).all() else None
            self._last_found = codes, rows
        return rows

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.encoding.features(self.codes).mean(axis=0)

    def _centred_points(self, codes: np.ndarray) -> Points:
        points = plain_points(self.encoding, codes)
        return Points(points.features - self._centre, points.trends)

    @cached_property
    def _points(self) -> Points:
        return self._centred_points(self.codes)

    @cached_property
    def _trait_scale(self) -> tuple[np.ndarray, np.ndarray]:
        traits = self.encoding.traits(self.codes)
        return traits.mean(axis=0), np.maximum(traits.std(axis=0), 0.1)

    def _standard_traits(self, codes: np.ndarray) -> np.ndarray:
        mean, std = self._trait_scale
        traits = np.clip((self.encoding.traits(codes) - mean) / std, -4, 4)
        roundness = self.encoding.roundness(codes) * self.encoding.is_aligned
        return np.column_stack([traits, roundness]).astype(np.float32)

    @cached_property
    def _traits(self) -> np.ndarray:
        return self._standard_traits(self.codes)

    def traits(self, codes: np.ndarray) -> np.ndarray:
        """`Encoding.traits` as z-scores in the pool, and then the powers of two among aligned sizes."""
        rows = self.find(codes)
        return self._standard_traits(codes) if rows is None else self._traits[rows]

    def prior_mean(self, codes: np.ndarray) -> np.ndarray:
        """By how many standard deviations each tends to be better than others, before any has run."""
        return self.traits(codes) @ np.array([*SETTINGS.trait_effects, SETTINGS.round_effect])

    def points(self, codes: np.ndarray) -> Points:
        """As `plain_points` gives them, with the features centred on the pool's mean. Do not change them."""
        rows = self.find(codes)
        return self._centred_points(codes) if rows is None else self._points[rows]
