"""The error of a state: its greatest distance from the answer, in units of the spread of each column and component."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asyncgnn.graphs.graph import Floats, Ints

EPSILON = float(np.finfo(np.float64).eps)
SOLVER_NOISE = 1e-11  # of a column's size: values of a computed solution that are closer than this count as equal
ROUNDING_DIGITS = 0.8  # "equal to rounding" means in this share of the dtype's digits
ROUNDING_SHARE = 0.01  # the most of a spread that may be put down to rounding
USUAL_TOLERANCE = 1e-4  # stands in for a tolerance of 0, where a column is counted in units of rounding


@dataclass(frozen=True)
class Precision:
    """How closely a run is asked to reach the answer, and how closely its arithmetic can."""

    tolerance: float = USUAL_TOLERANCE
    epsilon: float = EPSILON  # of the run's dtype
    amplification: float = 1  # the rule's

    def units(self, spread: Floats, size: Floats, values: Floats) -> Floats:
        """The unit of the error at each of these values: the spread, or more where rounding is coarser than that."""
        most = np.where(spread > 0, np.maximum(ROUNDING_SHARE * spread / size, 2 * self.epsilon), np.inf)
        rounding = np.minimum(max(self.epsilon**ROUNDING_DIGITS, 2 * self.epsilon * self.amplification), most)
        # Within the tolerance in these units is equal to rounding, and never looser than that share of the value.
        share = np.minimum(rounding / (self.tolerance or USUAL_TOLERANCE), 1)
        return np.maximum(spread, share * np.maximum(values, size)).clip(min=np.finfo(np.float64).tiny)


class ErrorMeasure(ABC):
    """Gives the error of a state, in float64 on any device."""

    spread: Floats  # (components, width); 0 where there is none, and values must be equal to rounding
    size: Floats  # of each column's values, apart from the largest one
    offset: float  # the most spreads by which a component lies from 0

    @abstractmethod
    def __call__(self, h: Tensor) -> float: ...

    @abstractmethod
    def by_node(self, h: Floats) -> Floats:
        """Each node's part in the error."""

    @abstractmethod
    def between(self, a: Floats, b: Floats) -> float:
        """The distance between two states, in the units of the error."""

    @abstractmethod
    def gap(self, h: Tensor) -> float:
        """The distance from the answer in the blocks' own units, over all columns at once."""

    @property
    def scale(self) -> Floats:
        """What counts as a long way in each column: its spread, or its size if it has none."""
        widest = self.spread.max(0)
        return np.where(widest > 0, widest, self.size)

    def _complete(self, spread: Floats, values: Floats, components: Ints, before: "ErrorMeasure | None") -> None:
        """Give a component with no spread the one that it had under earlier inputs, or else the least of the others'."""
        sizes = np.bincount(components)
        centres = np.stack([_medians(np.abs(column), components, sizes)[0] for column in values.T], axis=1)
        self.offset = float((centres[spread > 0] / spread[spread > 0]).max(initial=0))
        if before is not None:
            self.size = np.where(spread.all(0), self.size, np.maximum(before.size, self.size))
            spread = np.where(spread > 0, spread, before.spread)
        least = spread.min(0, where=spread > 0, initial=np.inf)
        self.spread = np.where(spread > 0, spread, np.where(least < np.inf, least, 0))


class Distance(ErrorMeasure):
    """The distance from one solution. Its columns give the spreads, and where one is flat the start's does."""

    def __init__(
        self,
        components: Ints,
        solution: Tensor,
        start: Tensor,
        precision: Precision,
        before: ErrorMeasure | None = None,
    ) -> None:
        self._solution, first = solution.numpy(), start.numpy()
        infinite = np.isinf(first).any(0) | np.isinf(self._solution).any(0)
        last, first = (np.where(np.isinf(state), 0, state) for state in (self._solution, first))
        self.size = column_sizes(last, first)
        spread, few_differ = spreads(last, components, SOLVER_NOISE * self.size)
        if (flat := spread == 0).any():
            of_start = spreads(first, components, 2 * EPSILON * second_largest(first))
            spread, few_differ = np.where(flat, of_start[0], spread), np.where(flat, of_start[1], few_differ)
        # Where few nodes differ, those may be the far ones, so the way that the others have to go caps the spread.
        sizes = np.bincount(components)
        way = np.stack([_medians(column, components, sizes)[0] for column in np.abs(last - first).T], axis=1)
        moving = way > SOLVER_NOISE * self.size
        spread[(sizes == 2)[:, None] & ~moving] = 0
        self._complete(np.where(infinite, 0, spread), last, components, before)
        self.spread = np.where(few_differ & moving, np.minimum(self.spread, way), self.spread)
        # Values that come down from +∞ are sums along paths, each exact in itself whatever the others are.
        typical = np.median(np.abs(last), axis=0)
        self.spread[:, infinite], self.size = 0, np.where(infinite & (typical > 0), typical, self.size)
        self._weights = 1 / precision.units(self.spread[components], self.size, np.abs(last))
        self._infinite = bool(infinite.any())
        self._on = cache(lambda device: (solution.to(device), torch.from_numpy(self._weights).to(device)))

    def __call__(self, h: Tensor) -> float:
        return self._gaps(h).mul_(self._on(h.device)[1]).max().item()

    def gap(self, h: Tensor) -> float:
        return self._gaps(h).max().item()

    def by_node(self, h: Floats) -> Floats:
        return (_apart(h, self._solution) * self._weights).max(1)

    def between(self, a: Floats, b: Floats) -> float:
        return float((_apart(a, b) * self._weights).max())

    def _gaps(self, h: Tensor) -> Tensor:
        solution = self._on(h.device)[0]
        gaps = (h - solution).abs_()
        return gaps.where(h != solution, 0) if self._infinite else gaps


class Disagreement(ErrorMeasure):
    """The widest range, max − min, within any component. The start gives the spreads."""

    def __init__(
        self, components: Ints, start: Tensor, precision: Precision, before: ErrorMeasure | None = None
    ) -> None:
        self._components, self._precision = components, precision
        self._order = np.argsort(components, kind="stable")
        self._firsts = np.flatnonzero(np.diff(components[self._order], prepend=-1))
        infinite = start.isinf().any(0).numpy()
        first = np.where(start.isinf().numpy(), 0, start.numpy())
        self.size = column_sizes(first, first)
        self._complete(spreads(first, components, 2 * EPSILON * self.size)[0], first, components, before)
        self.spread[:, infinite], self._infinite = 0, bool(infinite.any())
        self._largest = np.maximum.reduceat(np.abs(first[self._order]), self._firsts)
        # Components round apart, so one in small units is held to its own digits.
        self._sizes = np.where((self.spread > 0) & (self._largest > 0), np.minimum(self.size, self._largest), self.size)
        self._least_unit = precision.units(self.spread, self._sizes, self._sizes)
        self._one_unit = (precision.units(self.spread, self._sizes, self._largest) == self._least_unit).all()

    def __call__(self, h: Tensor) -> float:
        low, high = self._ends(h.cpu().numpy())
        ranges = _apart(high, low) if self._infinite else high - low  # the former costs a tenth of a small tick
        return float((ranges / self._units(high)).max())

    def gap(self, h: Tensor) -> float:
        return float(_apart(*self._ends(h.cpu().numpy())).max())

    def by_node(self, h: Floats) -> Floats:
        """Each node's distance from the mean of its component."""
        sizes = np.bincount(self._components)
        means = np.stack([np.bincount(self._components, column) / sizes for column in h.T], axis=1)
        return (_apart(h, means[self._components]) / self._units(means)[self._components]).max(1)

    def between(self, a: Floats, b: Floats) -> float:
        high = self._ends(a)[1]
        return float((_apart(a, b) / self._units(high)[self._components]).max())

    def _ends(self, h: Floats) -> tuple[Floats, Floats]:
        values = h.T.take(self._order, axis=1)
        return np.minimum.reduceat(values, self._firsts, 1).T, np.maximum.reduceat(values, self._firsts, 1).T

    def _units(self, values: Floats) -> Floats:
        """Rounding grows with the value that a component is at, as far as its own start accounts for that value."""
        if self._one_unit:
            return self._least_unit
        return self._precision.units(self.spread, self._sizes, np.minimum(np.abs(values), self._largest))


def spreads(values: Floats, components: Ints, noise: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """For each component and column, the nodes' median distance from their median, or 0 if there is none.

    Nodes within the column's `noise` of the median are left out, and so is the farthest, unless it is one of two.
    The second array says where at most half of the nodes differ from the median.
    """
    sizes = np.bincount(components)
    found, few_differ = np.full((len(sizes), values.shape[1]), np.inf), np.zeros((len(sizes), values.shape[1]), bool)
    for k, column in enumerate(values.T):
        # A mean of two middle values could be half a far one, so each is tried as the median in turn.
        for median in _medians(column, components, sizes):
            distances = np.abs(column - median[components])
            differing = np.bincount(components, distances > noise[k], len(sizes)).astype(np.int64)
            counted = differing - (sizes > 2)
            place = sizes.cumsum() - differing + (counted - 1) // 2
            ranked = distances[np.lexsort((distances, components))]
            found[:, k] = np.minimum(found[:, k], np.where(counted > 0, ranked[place.clip(0, len(ranked) - 1)], 0))
            few_differ[:, k] |= 2 * differing <= sizes
    return found, few_differ


def _medians(column: Floats, components: Ints, sizes: Ints) -> tuple[Floats, Floats]:
    """The lower and the upper median of each component."""
    ranked, firsts = column[np.lexsort((column, components))], sizes.cumsum() - sizes
    return ranked[firsts + (sizes - 1) // 2], ranked[firsts + sizes // 2]


def second_largest(values: Floats) -> Floats:
    """The size of each column, which one far node cannot inflate. A lone node gives its own."""
    place = max(len(values) - 2, 0)
    return np.partition(np.abs(values), place, axis=0)[place]


def column_sizes(solution: Floats, start: Floats) -> Floats:
    """What rounding is relative to in each column. One that ends at zero takes the start's size, or the others'."""
    size = np.zeros(solution.shape[1])
    for candidate in (second_largest(solution), second_largest(start), np.abs(solution).max(0), np.abs(start).max(0)):
        size = np.where(size > 0, size, candidate)
    return np.where(size > 0, size, size.max() or 1)


def _apart(a: Floats, b: Floats) -> Floats:
    """|a − b|, with 0 between equal infinities."""
    return np.abs(np.subtract(a, b, out=np.zeros(np.shape(a)), where=a != b))
