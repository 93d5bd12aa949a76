"""Finds the systems of record: sources whose exact spelling the labels nearly always have."""

import numpy as np

from stream_fusion.core.group_index import GroupIndex, Indices
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.context import shapes_of_rows
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.source_votes import SourceIndex
from stream_fusion.records.statistics import Authorities
from stream_fusion.records.training.labels import Labels
from stream_fusion.records.vocabulary import Vocabulary


def find_authorities(
    batch: Batch, labels: dict[str, Labels], source_index: SourceIndex, partners: list[Cells]
) -> Authorities:
    """Return the systems of record. Where records name no source, a format can identify one."""
    places = source_index.locate(batch.sources).place_of_row
    sources = (
        _reliable((places + 1)[:, None] * (places < len(source_index.places))[:, None], labels) - 1
    )
    is_unnamed = batch.sources.codes == NO_CLAIM
    shapes = np.hstack([shapes_of_rows(cells) for cells in partners]) * is_unnamed[:, None]
    return Authorities(Vocabulary(sources), Vocabulary(_reliable(shapes, labels)))


def _reliable(tags: Indices, labels: dict[str, Labels]) -> Indices:
    """Return the tags whose rows nearly always have the label's spelling in disputed cells.

    A tag is a source or a format. A row may have several, and 0 means none.
    """
    found = []
    for number, known in enumerate(labels.values()):
        cells = known.cells
        is_counted = cells.is_contested & known.is_known[cells.clusters.of]
        claims = np.flatnonzero(is_counted[cells.claims.of])
        places, slots = np.nonzero(tags[cells.rows[claims]])
        claims = claims[places]
        cell = cells.clusters.of[cells.claims.of[claims]] * len(labels) + number
        found.append(
            (tags[cells.rows[claims], slots], cell, known.is_exact[cells.spellings.of[claims]])
        )
    tag, cell, is_exact = map(np.concatenate, zip(*found, strict=True))
    claims_by_tag = GroupIndex.by(tag)
    statements = GroupIndex.by(cell * claims_by_tag.size + claims_by_tag.of)
    by_tag = GroupIndex(statements.common(claims_by_tag.of), claims_by_tag.size)
    is_reliable = (
        (by_tag.count() >= SETTINGS.authority_min_cells)
        & (
            by_tag.sum(statements.max(is_exact))
            >= SETTINGS.authority_share_of_cells * by_tag.count()
        )
        & (
            claims_by_tag.sum(is_exact)
            >= SETTINGS.authority_share_of_claims * claims_by_tag.count()
        )
    )
    return claims_by_tag.common(tag)[is_reliable]
