"""Which of a cell's spellings are one value."""

import numpy as np

from stream_fusion.core.group_index import GroupIndex, Indices, Numbers
from stream_fusion.values.parsed import ParsedValues, are_compatible, is_real


def pool_keys(parsed: ParsedValues) -> Indices:
    """Per value. A dummy never pools with a real value, though they be spelled alike."""
    keys: Indices = parsed["canonical"] ^ ~is_real(parsed)
    return keys


def pool(cluster: Indices, parsed: ParsedValues, codes: Indices) -> GroupIndex:
    """The spellings, in order of cluster and pool key, by candidate."""
    details = parsed["details"][codes]
    pools = _split_by_details(GroupIndex.runs(cluster, pool_keys(parsed)[codes]), details)
    real = is_real(parsed)
    if (instants := parsed["instant"] * real).any():
        pools = _join_instants(pools, cluster, instants[codes])
    forms, partial = parsed["canonical"].astype(np.uint32), parsed["partial"] * real[:, None]
    if partial.any() and (is_partial := np.isin(forms, partial) & real).any():
        # Only the clusters that hold a partial form need be searched.
        seen = np.flatnonzero(np.isin(cluster, cluster[is_partial[codes]]))
        own = cluster[seen] << 32 | (forms * is_partial)[codes[seen]]
        shortened = cluster[seen, None] << 32 | partial[codes[seen]]
        pools = _join_partial(pools, seen, own, shortened, details[seen])
    return pools


def _split_by_details(pools: GroupIndex, details: Numbers) -> GroupIndex:
    """A pool splits by each detail that it disputes."""
    for detail in details.T[details.any(axis=0)]:
        dissents = (detail != 0) & (detail != pools.max(detail)[pools.of])
        if dissents.any():
            is_disputed = pools.sum(dissents)[pools.of] > 0
            pools = GroupIndex.by(pools.of << 32 | detail * is_disputed)
    return pools


def _join_instants(pools: GroupIndex, cluster: Indices, instants: Indices) -> GroupIndex:
    timed = np.flatnonzero(instants)
    timed = timed[np.lexsort((instants[timed], cluster[timed]))]
    alike, own = GroupIndex.runs(cluster[timed], instants[timed]), pools.of[timed]
    host = np.arange(pools.size)
    host[own] = alike.max(own)[alike.of]
    return _joined(pools, host)


def _join_partial(
    pools: GroupIndex, seen: Indices, own: Indices, shortened: Indices, details: Numbers
) -> GroupIndex:
    """A pool joins the one fuller pool that it fits. If it fits several, it joins none."""
    pool_of = pools.of[seen]
    stated = np.zeros((pools.size, details.shape[1]), details.dtype)
    np.maximum.at(stated, pool_of, details)
    # Of pools that share a form and differ in a detail, the first stands for the form.
    forms, first = np.unique(own, return_index=True)
    places = np.searchsorted(forms, shortened).clip(max=len(forms) - 1)
    spelling, slot = np.nonzero((forms[places] == shortened) & (shortened.astype(np.uint32) != 0))
    guest, fuller = pool_of[first[places[spelling, slot]]], pool_of[spelling]
    fits = (guest != fuller) & are_compatible(stated[guest], stated[fuller])
    guest, fuller = np.divmod(np.unique((guest * pools.size + fuller)[fits]), pools.size)
    # A year fits both its month and its day: only the fullest counts.
    is_fullest = ~np.isin(fuller, guest)
    guest, fuller = guest[is_fullest], fuller[is_fullest]
    is_only = np.bincount(guest, minlength=pools.size)[guest] == 1
    host = np.arange(pools.size)
    host[guest[is_only]] = fuller[is_only]
    return _joined(pools, host)


def _joined(pools: GroupIndex, host: Indices) -> GroupIndex:
    stays = host == np.arange(pools.size)
    return GroupIndex((np.cumsum(stays) - 1)[host][pools.of], int(stays.sum()))
