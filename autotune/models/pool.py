"""The configurations that stand for a space, with the work that every job can share."""

from functools import cached_property

import numpy as np

from autotune.models.encoding import Encoding, identities
from autotune.models.gaussian_process import Inputs
from autotune.models.priors import LEANINGS, ROUND_BONUS, plain_inputs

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
    def _centre(self) -> np.ndarray:
        return self.encoding.features(self.codes).mean(axis=0)

    def _centred_inputs(self, codes: np.ndarray) -> Inputs:
        inputs = plain_inputs(self.encoding, codes)
        return Inputs(inputs.features - self._centre, inputs.trends)

    @cached_property
    def _inputs(self) -> Inputs:
        return self._centred_inputs(self.codes)

    @cached_property
    def _trait_scale(self) -> tuple[np.ndarray, np.ndarray]:
        traits = self.encoding.traits(self.codes)
        return traits.mean(axis=0), np.maximum(traits.std(axis=0), 0.1)

    def _lean_of(self, codes: np.ndarray) -> np.ndarray:
        mean, spread = self._trait_scale
        lean = np.clip((self.encoding.traits(codes) - mean) / spread, -4, 4) @ LEANINGS
        return lean + ROUND_BONUS * self.encoding.roundness(codes) if self.encoding.is_aligned else lean

    @cached_property
    def _lean(self) -> np.ndarray:
        return self._lean_of(self.codes)

    def lean(self, codes: np.ndarray) -> np.ndarray:
        """By how many standard deviations each tends to be better than others, before any has run."""
        rows = self.find(codes)
        return self._lean_of(codes) if rows is None else self._lean[rows]

    def inputs(self, codes: np.ndarray) -> Inputs:
        """As `plain_inputs` gives them, with the features centred on the pool's mean. Do not change them."""
        rows = self.find(codes)
        return self._centred_inputs(codes) if rows is None else self._inputs[rows]
