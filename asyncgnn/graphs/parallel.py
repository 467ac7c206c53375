"""Edge records that join the same two nodes."""

import numpy as np
from numpy.typing import NDArray


def merge_parallel(
    src: NDArray[np.int64], dst: NDArray[np.int64], weights: NDArray[np.float64], directed: bool
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Choose one record for each joined pair: the lightest, and of equals the first.

    Returns these records, sorted by dst and then src, and a table by record that holds the summed weight of the
    edges parallel to each of them.
    """
    pairs = _pair_keys(src, dst, directed)
    _, kept, counts = np.unique(pairs, return_index=True, return_counts=True)
    extra, repeated = np.zeros(len(pairs)), counts > 1
    if not repeated.any():
        return kept, extra
    records = np.flatnonzero(np.isin(pairs, pairs[kept[repeated]]))
    src, dst, pairs, weights = src[records], dst[records], pairs[records], weights[records]
    # A self-loop of weight 0 stands for none, so it must not displace a real one.
    order = np.lexsort((np.where((src == dst) & (weights == 0), np.inf, weights), pairs))
    firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    counted = weights if directed else np.where(listed_both_ways(src, dst, weights), weights / 2, weights)
    lightest = order[firsts]
    kept[repeated] = records[lightest]
    extra[records[lightest]] = np.add.reduceat(counted[order], firsts) - weights[lightest]
    return kept, extra


def listed_both_ways(src: NDArray[np.int64], dst: NDArray[np.int64], weights: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark each record (a, b) that has a record (b, a) of the same weight to itself."""
    pairs, backward = _pair_keys(src, dst, directed=False), src > dst
    order = np.lexsort((backward, weights, pairs))
    is_first = (np.diff(pairs[order], prepend=-1) != 0) | (np.diff(weights[order], prepend=0) != 0)
    group = is_first.cumsum() - 1
    backwards = np.bincount(group, backward[order])
    forwards = np.bincount(group) - backwards
    # In each group the forward records come first, so those that match lie on both sides of the turn.
    past_turn = np.arange(len(order)) - (np.flatnonzero(is_first) + forwards)[group]
    matches = np.minimum(forwards, backwards)[group]
    marked = np.zeros(len(order), dtype=bool)
    marked[order] = (-matches <= past_turn) & (past_turn < matches)
    return marked


def _pair_keys(src: NDArray[np.int64], dst: NDArray[np.int64], directed: bool) -> NDArray[np.int64]:
    if not directed:
        src, dst = np.minimum(src, dst), np.maximum(src, dst)
    return dst * (src.max(initial=0) + 1) + src
