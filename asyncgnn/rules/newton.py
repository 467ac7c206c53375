"""Minimising a convex energy synchronously."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asyncgnn.errors import SolverError
from asyncgnn.rules.algebra import Solve
from asyncgnn.rules.energy import NodeEnergy
from asyncgnn.rules.hessians import Hessians
from asyncgnn.rules.settling import Settling


@dataclass(frozen=True)
class Minimum:
    h: Tensor
    path: list[Tensor]  # the iterates before h
    hessians: Hessians  # at the last of them, which is h to within the tolerance
    solve: Solve  # by that Hessian


@torch.no_grad()
def minimise(
    energy: NodeEnergy,
    h: Tensor,
    tolerance: float = 1e-11,
    limit: int = 200,
    banded: bool = False,
    settling: Settling | None = None,
) -> Minimum:
    """Newton's method with backtracking, until a full step is below `tolerance` of the size of h.

    With `settling`, that says when to stop instead.
    """
    path, value, last, flat = [], energy.total(h).item(), float("inf"), False
    for _ in range(limit):
        gradient = energy.total_gradient(h)
        if not gradient.isfinite().all():
            raise SolverError("the energy's gradient is not finite")
        path.append(h)
        hessians = energy.hessians(h)
        try:
            solve = hessians.solver(banded=banded) if gradient.any() or not settling or flat else np.zeros_like
            step = torch.from_numpy(solve(gradient.numpy().ravel())).view_as(h)
        except SolverError:
            # A strictly convex energy can be flat at its start, as a quartic is. One step down the gradient leaves that.
            if not settling or len(path) > 1:
                raise
            flat, solve, step = True, np.copy, gradient
        move, size, descent = step.abs().max().item(), h.abs().max().item(), (gradient * step).sum().item()
        if settling:
            if step is not gradient and (found := settling.limit(h, h - step)) is not None:
                return Minimum(found, path, hessians, solve)
        # Near the minimum steps shrink quadratically, so a small one that does not is rounding error.
        elif move <= tolerance * size or last / 2 < move <= 1e-7 * size or move < 1e-200:
            return Minimum(h - step, path, hessians, solve)
        if not descent > 0:
            raise SolverError("the energy is not convex")
        length, last, rounding = 1.0, move, 1e-13 * (abs(value) + len(h))
        while not (lower := energy.total(h - length * step).item()) <= value - 1e-4 * length * descent + rounding:
            length /= 2
            if length < 1e-15:
                raise SolverError("Newton's method found no way down")
        h, value = h - length * step, lower
        del hessians, solve  # before the next are built
    raise SolverError(f"Newton's method had not converged after {limit} steps")


def find_minimum(energy: NodeEnergy) -> Minimum:
    """The minimum that a run is held against: as exact in a small or shifted column as in any other."""
    settling = Settling(energy.total_gradient, tolerance=1e-9, patience=3, noise=1e-9, leaps=True)
    return minimise(energy, energy.start(), settling=settling)


@torch.no_grad()
def minimise_by_chords(energy: NodeEnergy, h: Tensor, tolerance: float) -> Minimum:
    """Steps that all use the Hessian at the start, for as long as each halves the last. Newton's method then takes over.

    Its `hessians` and `solve` are those of the start, and so only near those at the minimum.
    """
    hessians, path, last = energy.hessians(h), [], float("inf")
    solve = hessians.solver(banded=True)
    while True:
        path.append(h)
        step = torch.from_numpy(solve(energy.total_gradient(h).numpy().ravel())).view_as(h)
        move = step.abs().max().item()
        if not move < last / 2:
            return minimise(energy, min(path[0], h, key=energy.total), tolerance**0.5, banded=True)
        h, last = h - step, move
        if move <= tolerance * h.abs().max().item():
            return Minimum(h, path, hessians, solve)
