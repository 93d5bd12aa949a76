"""The rule `union`: every item that a cell's records list, each once."""

from itertools import pairwise

import numpy as np

from stream_fusion.core.group_index import Indices
from stream_fusion.core.json_codec import as_text
from stream_fusion.records.batch import Batch, Column
from stream_fusion.records.claims import MISFIT, PLACEHOLDER, Claims
from stream_fusion.records.vote import vote
from stream_fusion.values.lists import items_of
from stream_fusion.values.meaning import Value


def unions(claims: Claims) -> tuple[list[list[Value]], Indices]:
    """Per cluster, its items in sorted order; and the rows that gave one.

    Items are read as values are: spellings pool, placeholders and invalid ones are left out, and
    misfits stay only where nothing else does.
    """
    batch, name = claims.batch, claims.name
    is_delimited = claims.reader.domain(name).kind.name == "list"
    items = [items_of(value, is_delimited) for value in claims.values]
    rows = np.flatnonzero(claims.standing != PLACEHOLDER)
    listed = [items[code] for code in claims.column.codes[rows].tolist()]
    rows = rows.repeat(list(map(len, listed)))
    column = Column.of([item for own in listed for item in own])
    by_item = Batch(
        batch.cluster_ids,
        np.searchsorted(rows, batch.starts),
        Column(batch.sources.codes[rows], batch.sources.values),
        [""] * len(rows),
        batch.updated[rows],
        {name: column},
    )
    ranking = vote(claims.reader.cells(by_item, name, of_items=True))
    found = Claims(by_item, claims.cluster_of_row[rows], name, claims.reader, ranking)
    cluster, standing = found.cluster_of_candidate, found.standing_of_candidate
    is_kept = standing >= np.maximum(standing[ranking.starts[cluster]], MISFIT)
    kept = [column.values[code] for code in ranking.spelling[is_kept].tolist()]
    starts = np.searchsorted(cluster[is_kept], np.arange(len(batch.starts))).tolist()
    merged = [sorted(kept[start:end], key=as_text) for start, end in pairwise(starts)]
    return merged, np.unique(rows[found.per_row(is_kept, False)])
