"""Seeded choices of clusters, which depend on their ids and not on the order of a file."""

from collections.abc import Container
from hashlib import blake2b

import numpy as np

from stream_fusion.core.group_index import Indices
from stream_fusion.records.batch import Batch

MAX_CLAIMS = 1_000_000  # That training takes.
TRAINING = b"training"


def sampling_rank(cluster_id: str, salt: bytes) -> int:
    digest = blake2b(cluster_id.encode(errors="surrogatepass"), digest_size=8, salt=salt).digest()
    return int.from_bytes(digest, "little")


def shuffled(batch: Batch, salt: bytes) -> Indices:
    lots = np.array([sampling_rank(cluster, salt) for cluster in batch.cluster_ids], np.uint64)
    return np.argsort(lots, kind="stable")


def labelled_first(batch: Batch, labelled: Container[str]) -> tuple[Indices, Indices]:
    """The clusters with labels and those without, each in random order."""
    order = shuffled(batch, TRAINING)
    has_labels = np.array([cluster in labelled for cluster in batch.cluster_ids])[order]
    return order[has_labels], order[~has_labels]


def within(batch: Batch, clusters: Indices, rows: int) -> Indices:
    """The first of these clusters, up to the one that reaches this many rows."""
    sizes = np.diff(batch.starts)[clusters]
    return clusters[: np.searchsorted(np.cumsum(sizes), rows) + 1]


def take(batch: Batch, clusters: Indices) -> Batch:
    """These clusters, in this order; one may be taken more than once."""
    sizes = np.diff(batch.starts)[clusters]
    starts = np.concatenate(([0], np.cumsum(sizes)))
    rows = np.repeat(batch.starts[clusters] - starts[:-1], sizes) + np.arange(starts[-1])
    return batch.of_rows(rows, [batch.cluster_ids[cluster] for cluster in clusters], starts)
