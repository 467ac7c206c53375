"""Telling when a solver's iterates have reached their limit, in every column and at every node."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from asyncgnn.errors import SolverError
from asyncgnn.graphs.graph import Floats
from asyncgnn.rules.error import EPSILON, second_largest

NEGLIGIBLE = 1e-14  # of the greatest size that a column has had: below this, it may be zero but for rounding
STEADY = 8  # moves in a row that all grow are no rounding error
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
        self._peak, self._decays = np.zeros(1), np.full(1, leaps)
        self._greatest, self._least, self._least_since_peak = np.zeros(1), np.full(1, np.inf), np.full(1, np.inf)
        self._leaps, self._last_move, self._trend = leaps, np.full(1, np.nan), np.zeros(1, dtype=np.int64)
        self.idle = 0  # the moves since an unsettled column made progress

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
        self._follow_trend(move.max(0))
        # A seed that is growing moves by next to nothing too. Newton's method, which leaps, has no such thing.
        slowing = self._leaps | (self._trend <= -2) | ~move.any(0)
        # In lock-step, even the move of a small value counts, since gains along a path may multiply it.
        floor = 1 if self._leaps else EPSILON
        settled = zero | (slowing & self._within(move, new, EPSILON, self._tolerance, floor))
        stray = negligible & (top <= NEGLIGIBLE * top.max())  # the rounding error of the other columns
        if self.idle > self._patience:
            settled |= (self._trend < STEADY) & (stray | self._within(move, new, self._noise, 100 * self._noise))
        self._note_progress(move.max(0), settled)
        return _zeroed(after, zero | stray) if settled.all() else None

    def _note_progress(self, move: Floats, settled: np.ndarray) -> None:
        """A move is progress if it is the least yet, or the least since moves fell far back from their greatest."""
        since_peak = np.where(move > self._greatest, np.inf, self._least_since_peak)
        self._greatest = np.maximum(self._greatest, move)
        progress = (move < self._least) | (move < np.minimum(since_peak, ON_THE_WAY * self._greatest))
        self.idle = 0 if (progress & ~settled).any() else self.idle + 1
        self._least, self._least_since_peak = (
            np.where(settled, np.inf, np.minimum(least, move)) for least in (self._least, since_peak)
        )

    def _follow_trend(self, move: Floats) -> None:
        """Count the moves in a row that have each been greater than the last, or, below 0, smaller."""
        sign = np.sign(np.nan_to_num(move - self._last_move)).astype(np.int64)
        self._trend, self._last_move = np.where(sign * self._trend > 0, self._trend + sign, sign), move

    def _rests_at_zero(self, h: Tensor, columns: np.ndarray) -> np.ndarray:
        return columns & ~self._residual(_zeroed(h, columns)).numpy().any(0) if columns.any() else columns

    @staticmethod
    def _within(move: Floats, h: Floats, of_value: float, of_spread: float, floor: float = 1) -> np.ndarray:
        """Whether all of each column's moves are that small. No value counts as less than `floor` times its size."""
        allowed = of_value * np.maximum(np.abs(h), floor * second_largest(h))
        if of_spread:
            allowed = np.maximum(allowed, of_spread * np.median(np.abs(h - np.median(h, axis=0)), axis=0))
        return np.asarray((move <= allowed).all(0))


def _zeroed(h: Tensor, columns: np.ndarray) -> Tensor:
    return h.masked_fill(torch.from_numpy(columns) & h.isfinite(), 0)
