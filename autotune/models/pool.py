"""The configurations that stand for a space, with the work that every job can share."""

from functools import cached_property

import numpy as np

from autotune.models.encoding import Encoding, identities
from autotune.models.gaussian_process import Inputs
from autotune.models.priors import plain_inputs

Rows = np.ndarray | slice


class Pool:
    """Equal pools hash alike, so that results for one serve the other."""

    def __init__(self, encoding: Encoding, codes: np.ndarray) -> None:
        self.encoding, self.codes, self.ids = encoding, codes, identities(codes)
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
    def _inputs(self) -> Inputs:
        return plain_inputs(self.encoding, self.codes)

    @cached_property
    def _traits(self) -> np.ndarray:
        return self.encoding.traits(self.codes)

    @cached_property
    def _trait_scale(self) -> tuple[np.ndarray, np.ndarray]:
        return self._traits.mean(axis=0), np.maximum(self._traits.std(axis=0), 0.1)

    def traits(self, codes: np.ndarray) -> np.ndarray:
        """As `Encoding.traits` gives them, in standard deviations from the pool's mean."""
        rows, (mean, spread) = self.find(codes), self._trait_scale
        return ((self.encoding.traits(codes) if rows is None else self._traits[rows]) - mean) / spread

    @cached_property
    def centre(self) -> tuple[np.ndarray, float]:
        """The mean of the features, and the mean squared distance from it."""
        features = self._inputs.features
        return features.mean(axis=0), float(features.var(axis=0).sum()) or 1.0

    @cached_property
    def _tree_features(self) -> np.ndarray:
        return self.encoding.tree_features(self.codes)

    def tree_features(self, codes: np.ndarray) -> np.ndarray:
        rows = self.find(codes)
        return self.encoding.tree_features(codes) if rows is None else self._tree_features[rows]

    def inputs(self, codes: np.ndarray) -> Inputs:
        """As `plain_inputs` gives them. Do not change them."""
        rows = self.find(codes)
        return plain_inputs(self.encoding, codes) if rows is None else self._inputs[rows]
