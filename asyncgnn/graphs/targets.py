"""Reading targets as classes, and masks as the split into training, validation and test rows."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asyncgnn.errors import InputError

Mask = NDArray[np.bool_]
UNLABELLED = -1  # in a column of classes. A row of values is NaN instead.

_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes"], True) | dict.fromkeys(["0", "0.0", "false", "no"], False)
_PARTS = {"test": "test", "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}


class Split(NamedTuple):
    """A graph's three masks. Each is None if it was not given."""

    mask: Mask | None = None  # the test rows
    train_mask: Mask | None = None
    val_mask: Mask | None = None

    def select(self, rows: Mask) -> "Split":
        return Split(*(None if mask is None else mask[rows] for mask in self))

    def training(self, rows: int) -> Mask:
        """The rows to train on: those of `train_mask`, or else all that are not held out."""
        if self.train_mask is not None:
            return _in_any_split(self.train_mask)
        held_out = [_in_any_split(mask) for mask in (self.mask, self.val_mask) if mask is not None]
        return ~np.any(held_out, axis=0) if held_out else np.ones(rows, dtype=bool)


def _in_any_split(mask: Mask) -> Mask:
    """Some data sets have a column for each of several splits. They can be run, and training refuses them."""
    return mask if mask.ndim == 1 else np.asarray(mask.any(axis=1))


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value) or (isinstance(value, float) and np.isnan(value))


def as_split(
    mask: ArrayLike | None, train_mask: ArrayLike | None, val_mask: ArrayLike | None, rows: int, unit: str
) -> Split:
    """`mask` is true for the test rows, or it names the part of each row, and then gives all three masks."""
    train, val = as_mask(train_mask, "train_mask", rows, unit), as_mask(val_mask, "val_mask", rows, unit)
    if mask is not None and np.shape(mask) == (rows,) and np.asarray(mask).dtype.kind in "OU":
        named = read_split(np.asarray(mask, dtype=object).tolist(), "the mask", lambda row: f"row {row}")
        if train is None and val is None:
            return named
        if named.train_mask is not None or named.val_mask is not None:
            raise InputError("the mask names train or val rows, and train_mask or val_mask is given too. Give one.")
        mask = named.mask
    test = as_mask(mask, "mask", rows, unit)
    if test is not None and not test.any():
        raise InputError(f"the mask must be true or false for each of the {rows:,} {unit}, and true for some.")
    return Split(test, train, val)


def as_mask(values: ArrayLike | None, name: str, rows: int, unit: str) -> Mask | None:
    if values is None:
        return None
    mask, dimensions = np.asarray(values), (1,) if name == "mask" else (1, 2)
    if mask.ndim not in dimensions or len(mask) != rows or not mask.size or not np.isin(mask, (0, 1)).all():
        raise InputError(f"the {name} must be true or false for each of the {rows:,} {unit}.")
    return mask.astype(bool)


def read_split(cells: list[Any], name: str, place: Callable[[int], str]) -> Split:
    """From the words train, val and test, among which a blank is in no part; or from true for each test row."""
    words = ["" if is_blank(cell) else str(cell).lower() for cell in cells]
    names_parts = not _PARTS.keys().isdisjoint(words)
    parts = _PARTS | {word: "test" if flag else "train" for word, flag in _FLAGS.items()}
    for row, word in enumerate(words):
        if word not in parts and (word or not names_parts):
            raise InputError(
                f"{place(row)}: {name} is {word[:60]!r}. Write train, val or test, and a blank for none of them; "
                "or true for the test rows and false for all others."
            )
    part = np.array([parts.get(word, "") for word in words])
    test, train, val = (part == wanted if wanted in part else None for wanted in ("test", "train", "val"))
    if test is None and not names_parts:
        raise InputError(f"{name} marks no row as a test row.")
    return Split(test, train if names_parts else None, val)


def as_classes(labels: NDArray[Any], blank: Mask, training: Mask) -> tuple[NDArray[np.int64], list[Hashable]]:
    """The class number of each row, and the classes' names unless they are those numbers.

    `labels` has an entry for each row that is not `blank`. Among whole numbers, a negative one marks a row as
    unlabelled, unless the classes are signed. Among words, "-1" does.
    """
    rows, y = np.flatnonzero(~blank), np.full(len(blank), UNLABELLED)
    whole = labels.dtype.kind in "iu"
    if not _are_signed(labels, training[rows]):
        labelled = labels >= 0 if whole else labels.astype(str) != str(UNLABELLED)
        rows, labels = rows[labelled], labels[labelled]
        if whole:
            y[rows] = labels
            return y, []
    names, y[rows] = np.unique(labels, return_inverse=True)
    return y, names.tolist()


def _are_signed(labels: NDArray[Any], training: Mask) -> bool:
    """Whether the labels are just −1 and +1, or go below −1, so that −1 is a class like any other."""
    found = np.unique(labels[training])  # so that no held-out label can change what is fitted
    if len(found) < 2:
        found = np.unique(labels)
    below = labels.dtype.kind == "i" and found.min(initial=0) < UNLABELLED
    return bool(below) or found.astype(str).tolist() == ["-1", "1"]
