"""Telling when a solver's iterates have reached their limit, in every column and at every node."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from asyncgnn.errors import SolverError
from asyncgnn.graphs.graph import Floats
from asyncgnn.rules.error import EPSILON, second_largest

NEGLIGIBLE = 1e-14  # of the greatest size that a column has had: below this, it may be zero but for rounding
ON_THE_WAY = 1e-3  # a column that decays to nothing is seen below this share of that size first


class Settling:
    """Watches an iteration. Each column is held against its own size, so a large one hides no other.

    `residual` is zero in the columns in which a state is at rest. A move counts as none if it is within `tolerance`
    of its column's spread. After `patience` moves with none smaller, one within `noise` of the value is rounding.
    """

    def __init__(
        self, residual: Callable[[Tensor], Tensor], *, tolerance: float, patience: int, noise: float, leaps: bool
    ) -> None:
        """With `leaps`, a column may fall to nothing in one move. Without, that is a stand-in for +∞ giving way."""
        self._residual, self._tolerance, self._patience, self._noise = residual, tolerance, patience, noise
        self._peak, self._least, self._decays = np.zeros(1), np.full(1, np.inf), np.full(1, leaps)
        self.idle = 0  # the moves since an unsettled column made its smallest yet

    def limit(self, before: Tensor, after: Tensor) -> Tensor | None:
        """The limit, if the move from `before` to `after` shows that it has been reached."""
        old, new = before.numpy(), after.numpy()
        if not (new > -np.inf).all():
            raise SolverError("the synchronous iteration diverges")
        if not np.array_equal(np.isinf(old), np.isinf(new)):
            return None
        old, new = (np.where(np.isinf(state), 0, state) for state in (old, new))
        move, top = np.abs(new - old), np.abs(new).max(0)
        self._peak = np.maximum(self._peak, np.abs(old).max(0))
        negligible = top <= NEGLIGIBLE * self._peak
        self._decays = self._decays | (~negligible & (top <= ON_THE_WAY * self._peak))
        zero = self._rests_at_zero(after, negligible & self._decays & (top > 0))
        settled = zero | self._within(move, new, EPSILON, self._tolerance)
        stray = negligible & (top <= NEGLIGIBLE * top.max())  # the rounding error of the other columns
        if self.idle > self._patience:
            settled |= stray | self._within(move, new, self._noise, 100 * self._noise)
        greatest = np.where(settled, np.inf, move.max(0))
        self.idle = 0 if (greatest < self._least).any() else self.idle + 1
        self._least = np.where(settled, np.inf, np.minimum(self._least, greatest))
        return _zeroed(after, zero | stray) if settled.all() else None

    def _rests_at_zero(self, h: Tensor, columns: np.ndarray) -> np.ndarray:
        return columns & ~self._residual(_zeroed(h, columns)).numpy().any(0) if columns.any() else columns

    @staticmethod
    def _within(move: Floats, h: Floats, of_value: float, of_spread: float) -> np.ndarray:
        allowed = of_value * np.maximum(np.abs(h), second_largest(h))
        if of_spread:
            allowed = np.maximum(allowed, of_spread * np.median(np.abs(h - np.median(h, axis=0)), axis=0))
        return np.asarray((move <= allowed).all(0))


def _zeroed(h: Tensor, columns: np.ndarray) -> Tensor:
    return h.masked_fill(torch.from_numpy(columns) & h.isfinite(), 0)
