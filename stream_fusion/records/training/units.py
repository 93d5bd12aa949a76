"""Learns the unit of numbers that state none, from their column or from another attribute."""

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.group_index import GroupIndex
from stream_fusion.records.batch import Batch
from stream_fusion.records.domains import ClaimReader, Domain
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.training.comparisons import Pairs, fits_scale
from stream_fusion.values.kinds import interpret
from stream_fusion.values.numbers import HUNDREDTHS
from stream_fusion.values.quantities import base_quantity

_MOST_UNITS = 100  # A column with more distinct values is not one of units.


def with_unit(reader: ClaimReader, batch: Batch, name: str) -> Domain:
    """Return the attribute's domain, with the unit of its bare numbers if the claims show one.

    Bare numbers have the column's unit if they equal the numbers that state it, or are rare.
    """
    domain = reader.domains[name]
    if domain.kind.name != "number" or domain.kind.measure:
        return domain
    cells = reader.cells(batch, name)
    cells = cells.only(cells.is_real & ~np.isnan(cells.usual["magnitude"]))
    codes, clusters = cells.codes[cells.spellings.of], cells.clusters.of[cells.claims.of]
    units = cells.parsed["details"][codes, 0]
    if len(np.unique(clusters[units != 0])) < SETTINGS.unit_min_clusters:
        return domain
    hashes, counts = np.unique(units[units != 0], return_counts=True)
    is_stated = units == hashes[counts.argmax()]
    example = batch.columns[name].values[cells.origins[codes[is_stated.argmax()]]]
    unit = interpret(domain.kind, example).details[0]
    if unit not in HUNDREDTHS and len(hashes) > 1:
        return domain  # Among several currencies, a bare amount may be in any.

    is_compared = (units == 0) & np.isin(clusters, clusters[is_stated])
    if len(np.unique(clusters[is_compared])) >= SETTINGS.unit_min_clusters:
        sizes = np.abs(cells.parsed["magnitude"][codes])  # Brackets leave the sign open.
        amounts = GroupIndex.by_value(zip(clusters, sizes, strict=True))
        is_shown = (amounts.sum(is_stated)[amounts.of] > 0)[
            is_compared
        ].mean() >= SETTINGS.unit_agreement
    else:
        is_shown = is_stated.mean() > SETTINGS.unit_share
    if not is_shown:
        return domain
    kinds = {source: replace(kind, unit=unit) for source, kind in domain.source_kinds.items()}
    return replace(domain, kind=replace(domain.kind, unit=unit), source_kinds=kinds)


def units_explain(batch: Batch, pairs: Pairs, scale: float) -> bool:
    """Return whether another attribute states units that differ by this scale in most pairs.

    Such amounts must stay as they are, since they are published beside their units.
    """
    for column in batch.columns.values():
        if len(column.values) <= _MOST_UNITS:
            own, other = column.codes[pairs.own["row"]], column.codes[pairs.other["row"]]
            if 2 * np.count_nonzero(own != other) > len(own):
                sizes = np.array(
                    [*(base_quantity(f"1 {unit}")[0] for unit in column.values), np.nan]
                )
                if fits_scale(sizes[other], sizes[own], scale).mean() > 0.5:
                    return True
    return False
