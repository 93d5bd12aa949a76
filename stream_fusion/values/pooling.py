"""Groups a cell's spellings into pools, each of which is one value and so one candidate."""

import numpy as np

from stream_fusion.core.group_index import GroupIndex, Indices, Numbers, factorize, is_in
from stream_fusion.values.parsed import ParsedValues, are_compatible, is_real


def pool_keys(parsed: ParsedValues) -> Indices:
    """Return each value's grouping key, which is based on its canonical form.

    A placeholder or an invalid value never shares a key with a real value, even if they are spelled
    alike.
    """
    keys: Indices = parsed["canonical"] ^ ~is_real(parsed)
    return keys


def pool(cluster: Indices, parsed: ParsedValues, codes: Indices) -> GroupIndex:
    """Group spellings into candidates.

    Spelling i is `parsed[codes[i]]` and belongs to `cluster[i]`. The spellings must be sorted by
    cluster and then by pool key.
    """
    details = parsed["details"].take(codes, axis=0)
    pools = _split_by_details(GroupIndex.runs(cluster, pool_keys(parsed)[codes]), details)
    real = is_real(parsed)
    if (instants := parsed["instant"] * real).any():
        pools = _join_instants(pools, cluster, instants[codes])
    forms, partial = parsed["canonical"].astype(np.uint32), parsed["partial"] * real[:, None]
    if not len(known := partial[partial != 0]):
        return pools
    is_partial = is_in(forms, known) & real
    if is_partial.any():
        # Only the clusters that hold a partial form need be searched.
        seen = is_in(cluster, cluster[is_partial[codes]]).nonzero()[0]
        form_keys = cluster[seen] << 32 | (forms * is_partial)[codes[seen]]
        shortened = cluster[seen, None] << 32 | partial[codes[seen]]
        pools = _join_partial(pools, seen, form_keys, shortened, details[seen])
    return pools


def _split_by_details(pools: GroupIndex, details: Numbers) -> GroupIndex:
    """Split each pool by every detail on which its spellings conflict."""
    if pools.size == len(details):
        return pools
    for detail in details.T[details.any(axis=0)]:
        dissents = (detail != 0) & (detail != pools.max(detail)[pools.of])
        if dissents.any():
            is_disputed = pools.sum(dissents)[pools.of] > 0
            pools = GroupIndex.by(pools.of << 32 | detail * is_disputed)
    return pools


def _join_instants(pools: GroupIndex, cluster: Indices, instants: Indices) -> GroupIndex:
    """Merge the pools of a cluster that name the same instant."""
    timed = np.flatnonzero(instants)
    timed = timed[np.lexsort((instants[timed], cluster[timed]))]
    alike, pool_of = GroupIndex.runs(cluster[timed], instants[timed]), pools.of[timed]
    target = np.arange(pools.size)
    target[pool_of] = alike.max(pool_of)[alike.of]
    return _joined(pools, target)


def _join_partial(
    pools: GroupIndex, seen: Indices, form_keys: Indices, shortened: Indices, details: Numbers
) -> GroupIndex:
    """Merge each pool of a partial value, such as a year, into the one fuller pool that it fits.

    A pool that fits several is merged into none. `seen` lists the spellings to search. For each,
    `form_keys` has the key of its own form, and `shortened` the keys of its partial forms.
    """
    pool_of = pools.of[seen]
    stated = np.zeros((pools.size, details.shape[1]), details.dtype)
    np.maximum.at(stated, pool_of, details)
    # Of pools that share a form and differ in a detail, the first stands for the form.
    forms, first = np.unique(form_keys, return_index=True)
    places = np.searchsorted(forms, shortened).clip(max=len(forms) - 1)
    spelling, slot = np.nonzero((forms[places] == shortened) & (shortened.astype(np.uint32) != 0))
    shorter, fuller = pool_of[first[places[spelling, slot]]], pool_of[spelling]
    fits = (shorter != fuller) & are_compatible(stated[shorter], stated[fuller])
    shorter, fuller = np.divmod(factorize((shorter * pools.size + fuller)[fits])[0], pools.size)
    # A year fits both its month and its day: only the fullest counts.
    is_fullest = ~is_in(fuller, shorter)
    shorter, fuller = shorter[is_fullest], fuller[is_fullest]
    is_only = np.bincount(shorter, minlength=pools.size)[shorter] == 1
    target = np.arange(pools.size)
    target[shorter[is_only]] = fuller[is_only]
    return _joined(pools, target)


def _joined(pools: GroupIndex, target: Indices) -> GroupIndex:
    """Merge each pool into its `target`, and renumber the pools that remain."""
    stays = target == np.arange(pools.size)
    return GroupIndex((stays.cumsum() - 1)[target][pools.of], int(np.count_nonzero(stays)))
