"""Batches from plain rows, and rankings as plain values."""

from itertools import groupby

import numpy as np

from stream_fusion.core.config import AttributeConfig, Config
from stream_fusion.records.batch import TIME, Batch, Column
from stream_fusion.records.scorer import RecordScorer

NO_CONFIG = Config()
_NO_ATTRIBUTES = {"cluster_id", "source", "record_id", "on_day", "is_change"}
_DAY = 86_400_000_000


def batch_from(rows):
    """Rows without a cluster id are one cluster. `on_day` dates a row, and `is_change` marks it."""
    rows = [{"cluster_id": "c"} | row for row in rows]
    rows.sort(key=lambda row: (row["cluster_id"], row.get("source") or ""))
    sizes = {key: len(list(own)) for key, own in groupby(row["cluster_id"] for row in rows)}
    names = sorted({name for row in rows for name in row} - _NO_ATTRIBUTES)
    times = [
        (row.get("on_day", 0) * _DAY, 0, "on_day" in row, row.get("is_change", False), 0)
        for row in rows
    ]
    return Batch(
        list(sizes),
        np.cumsum([0, *sizes.values()]),
        Column.of([row.get("source") for row in rows]),
        [str(number) for size in sizes.values() for number in range(size)],
        np.array(times, TIME),
        {name: Column.of([row.get(name) for row in rows]) for name in names},
    )


def truth_from(rows):
    return {row["cluster_id"]: row for row in rows}


def candidates(batch, ranking, attribute, cluster=0):
    """(value, confidence, records), best first."""
    values = batch.columns[attribute].values
    return [
        (
            values[ranking.spelling[place]],
            ranking.confidence[place],
            int((ranking.candidate_of_row == place).sum()),
        )
        for place in range(*ranking.starts[cluster : cluster + 2])
    ]


def ranked(rows, attribute, model=None, config=NO_CONFIG):
    batch = batch_from(rows)
    return candidates(batch, RecordScorer(model, config).rank(batch)[attribute], attribute)


def voted(values, kind=None):
    config = Config(attributes={"a": AttributeConfig(kind=kind)})
    return ranked([{"a": value} for value in values], "a", config=config)


def claims(attribute, **by_source):
    return [{"source": source, attribute: value} for source, value in by_source.items()]
