"""Samples clusters by a seeded hash of their ids, so that the order of a file has no effect."""

from collections.abc import Container
from hashlib import blake2b

import numpy as np

from stream_fusion.core.group_index import Indices
from stream_fusion.records.batch import Batch

MAX_CLAIMS = 1_000_000  # Training reads a sample of about this many claims at most.
TRAINING = b"training"


def sampling_rank(cluster_id: str, salt: bytes) -> int:
    """Return a pseudo-random number that depends only on the cluster id and the salt."""
    digest = blake2b(cluster_id.encode(errors="surrogatepass"), digest_size=8, salt=salt).digest()
    return int.from_bytes(digest, "little")


def shuffled(batch: Batch, salt: bytes) -> Indices:
    """Return the indexes of the clusters, in order of their sampling rank."""
    lots = np.array([sampling_rank(cluster, salt) for cluster in batch.cluster_ids], np.uint64)
    return np.argsort(lots, kind="stable")


def labelled_first(batch: Batch, labelled: Container[str]) -> tuple[Indices, Indices]:
    """Return the clusters with labels and those without, each in random order."""
    order = shuffled(batch, TRAINING)
    has_labels = np.array([cluster in labelled for cluster in batch.cluster_ids])[order]
    return order[has_labels], order[~has_labels]


def within(batch: Batch, clusters: Indices, rows: int) -> Indices:
    """Return the first of these clusters, up to the one that reaches this many rows."""
    sizes = np.diff(batch.starts)[clusters]
    return clusters[: np.searchsorted(np.cumsum(sizes), rows) + 1]


def take(batch: Batch, clusters: Indices) -> Batch:
    """Return a batch of these clusters, in this order. One may be taken more than once."""
    sizes = np.diff(batch.starts)[clusters]
    starts = np.concatenate(([0], np.cumsum(sizes)))
    rows = np.repeat(batch.starts[clusters] - starts[:-1], sizes) + np.arange(starts[-1])
    return batch.of_rows(rows, [batch.cluster_ids[cluster] for cluster in clusters], starts)
