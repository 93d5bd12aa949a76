"""Implements the rule `union`, which keeps every item that a cell's records list, once each."""

from itertools import pairwise

import numpy as np

from stream_fusion.core.group_index import Indices
from stream_fusion.core.json_codec import as_text
from stream_fusion.records.batch import Batch, Column
from stream_fusion.records.claim_table import ClaimTable
from stream_fusion.records.claims import INVALID, PLACEHOLDER, Claims
from stream_fusion.records.vote import vote
from stream_fusion.values.lists import items_of
from stream_fusion.values.meaning import Value


def unions(claims: Claims) -> tuple[list[list[Value]], Indices]:
    """Return each cluster's items in sorted order, and the rows that contributed an item.

    Items are read as values are, so their spellings pool. Placeholders and items that fail the
    config's `valid` check are left out. Other invalid items stay only if there is no real one.
    """
    batch, name = claims.batch, claims.name
    is_delimited = claims.reader.domain(name).kind.name == "list"
    items = [items_of(value, is_delimited) for value in claims.values]
    rows = np.flatnonzero(claims.tier != PLACEHOLDER)
    listed = [items[code] for code in claims.column.codes[rows].tolist()]
    rows = rows.repeat(list(map(len, listed)))
    column = Column.of([item for row_items in listed for item in row_items])
    by_item = Batch(
        batch.cluster_ids,
        np.searchsorted(rows, batch.starts),
        Column(batch.sources.codes[rows], batch.sources.values),
        [""] * len(rows),
        batch.updated[rows],
        {name: column},
    )
    cells = claims.reader.cells(by_item, name, of_items=True)
    table = ClaimTable.of(by_item, claims.reader, cells, cells.ranking(vote(cells)))
    found = table.of_attribute(name)
    ranking = found.ranking
    cluster, tier = found.cluster_of_candidate, found.tier_of_candidate
    is_kept = tier >= np.maximum(tier[ranking.starts[cluster]], INVALID)
    kept = [column.values[code] for code in ranking.spelling[is_kept].tolist()]
    starts = np.searchsorted(cluster[is_kept], np.arange(len(batch.starts))).tolist()
    merged = [sorted(kept[start:end], key=as_text) for start, end in pairwise(starts)]
    return merged, np.unique(rows[found.per_row(is_kept, False)])
