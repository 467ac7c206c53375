"""The error of a state: its greatest distance from the answer, with each column in units of its own spread."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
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
        rounding = np.full(len(spread), max(self.epsilon**ROUNDING_DIGITS, 2 * self.epsilon * self.amplification))
        spread_out = spread > 0
        most = np.maximum(ROUNDING_SHARE * spread[spread_out] / size[spread_out], 2 * self.epsilon)
        rounding[spread_out] = np.minimum(rounding[spread_out], most)
        # Within the tolerance in these units is equal to rounding, and never looser than that share of the value.
        share = np.minimum(rounding / (self.tolerance or USUAL_TOLERANCE), 1)
        return np.maximum(spread, share * np.maximum(values, size)).clip(min=np.finfo(np.float64).tiny)


class ErrorMeasure(ABC):
    """Gives the error of a state, in float64 on any device."""

    spread: Floats  # of each column, or 0 where it has none and must be equal to rounding
    size: Floats  # of each column's values, apart from the largest one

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
        return np.where(self.spread > 0, self.spread, self.size)

    def _inherit(self, before: "ErrorMeasure | None") -> None:
        """Take a spread that new inputs have left a column without from the inputs before them."""
        if before is not None:
            lacking = self.spread == 0
            self.spread = np.where(lacking, before.spread, self.spread)
            self.size = np.where(lacking, np.maximum(before.size, self.size), self.size)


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
        self.spread = spreads(last, components, SOLVER_NOISE)
        flat = self.spread == 0
        self.spread[flat] = spreads(first[:, flat], components, 2 * EPSILON)
        if len(last) == 2:  # either node may be the far one, so neither is asked for less than its own way demands
            apart = np.where(
                np.ptp(last, axis=0) > SOLVER_NOISE * self.size, np.ptp(last, axis=0), np.ptp(first, axis=0)
            )
            self.spread = np.minimum(apart, np.abs(last - first).min(0))
        self._inherit(before)
        # Values that come down from +∞ are sums along paths, each exact in itself whatever the others are.
        typical = np.median(np.abs(last), axis=0)
        self.spread[infinite], self.size = 0, np.where(infinite & (typical > 0), typical, self.size)
        self._weights = 1 / precision.units(self.spread, self.size, np.abs(last))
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
        self.spread = np.ptp(first, axis=0) if len(first) == 2 else spreads(first, components, 2 * EPSILON)
        self._inherit(before)
        self.spread[infinite], self._infinite = 0, bool(infinite.any())
        self._largest = np.maximum.reduceat(np.abs(first[self._order]), self._firsts)
        self._least_unit = precision.units(self.spread, self.size, self.size)
        self._one_unit = (precision.units(self.spread, self.size, self._largest) == self._least_unit).all()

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
        units = np.broadcast_to(self._units(means), means.shape)
        return (_apart(h, means[self._components]) / units[self._components]).max(1)

    def between(self, a: Floats, b: Floats) -> float:
        high = self._ends(a)[1]
        return float((_apart(a, b) / np.broadcast_to(self._units(high), high.shape)[self._components]).max())

    def _ends(self, h: Floats) -> tuple[Floats, Floats]:
        values = h.T.take(self._order, axis=1)
        return np.minimum.reduceat(values, self._firsts, 1).T, np.maximum.reduceat(values, self._firsts, 1).T

    def _units(self, values: Floats) -> Floats:
        """Rounding grows with the value that a component is at, as far as its own start accounts for that value."""
        if self._one_unit:
            return self._least_unit
        return self._precision.units(self.spread, self.size, np.minimum(np.abs(values), self._largest))


def spreads(values: Floats, components: Ints, noise: float) -> Floats:
    """For each column, the upper quartile of the nodes' distances from their component's median, or 0 for none.

    The farthest node is left out, and so are those at the median, to within `noise` of the column's size.
    """
    counts = np.bincount(components)
    firsts, found = counts.cumsum() - counts, np.zeros(values.shape[1])
    for k, (column, size) in enumerate(zip(values.T, second_largest(values))):
        ranked = column[np.lexsort((column, components))]
        # A mean of two middle values could be half a far one, so each is tried as the median in turn.
        medians = ranked[firsts + (counts - 1) // 2], ranked[firsts + counts // 2]
        found[k] = min(_upper_quartile(np.abs(column - median[components]), noise * size) for median in medians)
    return found


def second_largest(values: Floats) -> Floats:
    """The size of each column, which one far node cannot inflate. A lone node gives its own."""
    place = max(len(values) - 2, 0)
    return np.partition(np.abs(values), place, axis=0)[place]


def _upper_quartile(distances: Floats, noise: float) -> float:
    """Not the median: in a trained model's column, half of the nodes are often next to nothing."""
    distances = np.sort(distances[distances > noise])[:-1]
    return distances[3 * (len(distances) - 1) // 4] if len(distances) else 0


def column_sizes(solution: Floats, start: Floats) -> Floats:
    """What rounding is relative to in each column. One that ends at zero takes the start's size, or the others'."""
    size = np.zeros(solution.shape[1])
    for candidate in (second_largest(solution), second_largest(start), np.abs(solution).max(0), np.abs(start).max(0)):
        size = np.where(size > 0, size, candidate)
    return np.where(size > 0, size, size.max() or 1)


def _apart(a: Floats, b: Floats) -> Floats:
    """|a − b|, with 0 between equal infinities."""
    return np.abs(np.subtract(a, b, out=np.zeros(np.shape(a)), where=a != b))
