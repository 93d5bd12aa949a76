"""Each attribute's kind, from the config or from its values."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from stream_fusion.config import Config
from stream_fusion.errors import FusionError
from stream_fusion.records.batch import NO_CLAIM, Batch, Column
from stream_fusion.records.cells import cluster_of_rows
from stream_fusion.records.names import KnownNames
from stream_fusion.values.inference import kind_of
from stream_fusion.values.kinds import KINDS

_SAMPLED_CLAIMS = 5_000


def configured_kinds(config: Config, attributes: Iterable[str]) -> dict[str, str]:
    """The kinds that the config sets, under these attributes' own spelling of their names."""
    names = KnownNames(attributes)
    kinds = {name: settings.kind for name, settings in config.attributes.items() if settings.kind}
    for name, kind in kinds.items():
        if kind not in KINDS:
            raise FusionError(
                f"attributes.{name}.kind: {kind!r} is no kind. Use one of {', '.join(KINDS)}."
            )
    return {names.usual(name): kind for name, kind in kinds.items()}


def infer_kind(batch: Batch, column: Column) -> str:
    clusters, is_claim = cluster_of_rows(batch), column.codes != NO_CLAIM
    stride = min(int(is_claim.sum()) // _SAMPLED_CLAIMS + 1, len(batch.cluster_ids))
    rows = np.flatnonzero(is_claim & (clusters % stride == 0))
    cells = defaultdict(list)
    for cluster, code in zip(clusters[rows], column.codes[rows], strict=True):
        cells[cluster].append(column.values[code])
    return kind_of(cells.values())
