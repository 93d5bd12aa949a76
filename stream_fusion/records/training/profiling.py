"""Learns each attribute's domain: its kind, locales, conventions, placeholders and real changes."""

from collections import defaultdict
from functools import partial

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.records.batch import NO_CLAIM, Batch, Column
from stream_fusion.records.cells import cluster_of_rows
from stream_fusion.records.domains import ClaimReader, Domain
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.training.conventions import with_conventions
from stream_fusion.records.training.labels import Truth, label, true_values
from stream_fusion.records.training.placeholders import with_placeholders
from stream_fusion.records.training.real_changes import chances_of_real_change
from stream_fusion.records.training.units import with_unit
from stream_fusion.values.inference import infer_kind, infer_locale
from stream_fusion.values.kinds import KINDS
from stream_fusion.values.meaning import Kind, Value
from stream_fusion.values.parsed import ValueParser, parse_uncached

_SAMPLED_CLAIMS = 5_000
_SAMPLED_PER_SOURCE = 300
_COMPARED_CLAIMS = 20_000


def learn_domains(batch: Batch, truth: Truth, config: Config) -> ClaimReader:
    """Learn the domain of each attribute, and return a reader that applies them."""
    parser, domains, all_given = ValueParser(), {}, true_values(batch, truth)

    def lenient(name: str, domain: Domain) -> ClaimReader:
        return ClaimReader({name: replace(domain, checks_kind=False)}, config, parser)

    for name, column in batch.columns.items():
        domain = _kinds(batch, column, ClaimReader({}, config).settings(name).kind_name)
        domain = with_unit(ClaimReader({name: domain}, config, parser), batch, name)
        domain = ClaimReader({name: domain}, config).domain(name)
        cells = lenient(name, domain).cells(batch, name)
        learned = with_conventions(domain, batch, name, cells, partial(lenient, name))
        if learned != domain:
            domain = with_unit(ClaimReader({name: learned}, config, parser), batch, name)
            cells = lenient(name, domain).cells(batch, name)
        given = all_given[name]
        reader = ClaimReader({name: domain}, config, parser)
        true = reader.parse(name, given.values)[given.codes[given.codes != NO_CLAIM]]
        claimed = reader.parse(name, column.values)
        invalid = claimed["identity"][claimed["is_invalid"]]
        domains[name] = with_placeholders(reader.domain(name), batch, name, cells, invalid, true)
    if batch.updated["is_stated"].any():
        for name, labels in label(batch, truth, ClaimReader(domains, config, parser)).items():
            chances = chances_of_real_change(labels, batch)
            domains[name] = replace(domains[name], change_chances=chances)
    return ClaimReader(domains, config, parser)


def learn_kinds(batch: Batch, config: Config) -> dict[str, Domain]:
    """Return for each attribute a domain that has only its kind and its sources' locales."""
    settings = ClaimReader({}, config).settings
    return {
        name: _kinds(batch, column, settings(name).kind_name)
        for name, column in batch.columns.items()
    }


def _kinds(batch: Batch, column: Column, configured: str | None) -> Domain:
    """Return a domain with the column's kind, and the kinds of sources with another locale."""
    kind = KINDS[configured] if configured else infer_kind(_sampled_cells(batch, column))
    if kind.date_order or kind.name not in ("time", "number", "phone"):
        return Domain(kind)
    by_source = _sampled_by_source(batch, column)
    kind = infer_locale(kind, [value for values in by_source.values() for value in values])
    source_kinds: dict[str, Kind] = {
        batch.sources.values[source]: infer_locale(kind, values, SETTINGS.locale_proofs)
        for source, values in by_source.items()
        if source != NO_CLAIM
    }
    if kind.name == "number":
        source_kinds |= _marks_by_agreement(batch, column, kind)
    return Domain(
        kind,
        {
            source: source_kinds[source]
            for source in sorted(source_kinds)
            if source_kinds[source] != kind
        },
    )


def _marks_by_agreement(batch: Batch, column: Column, kind: Kind) -> dict[str, Kind]:
    """Infer each source's decimal mark from the reading that agrees with other claims.

    A source's `55.986` proves no decimal mark by itself, but does beside another's `55986`.
    """
    rows = np.flatnonzero(column.codes != NO_CLAIM)[:_COMPARED_CLAIMS]
    sample, clusters = column.of_rows(rows), cluster_of_rows(batch)[rows]
    kinds = replace(kind, decimal_mark="."), replace(kind, decimal_mark=",")
    claims = [
        parse_uncached(sample.values, reading)["canonical"][sample.codes] + clusters
        for reading in kinds
    ]
    is_open, sources = claims[0] != claims[1], batch.sources.codes[rows]
    counted = is_open & (sources != NO_CLAIM)
    point, comma = (
        np.bincount(
            sources[counted & np.isin(keys, keys[~is_open])], None, len(batch.sources.values)
        )
        for keys in claims
    )
    is_proven = np.maximum(point, comma) >= SETTINGS.locale_proofs + 20 * np.minimum(point, comma)
    return {
        batch.sources.values[source]: kinds[bool(comma[source] > point[source])]
        for source in np.flatnonzero(is_proven).tolist()
    }


def _sampled_cells(batch: Batch, column: Column) -> list[list[Value]]:
    """Return the claimed values of an evenly spaced sample of clusters, a list for each."""
    clusters, is_claim = cluster_of_rows(batch), column.codes != NO_CLAIM
    stride = min(int(is_claim.sum()) // _SAMPLED_CLAIMS + 1, len(batch.cluster_ids))
    rows = np.flatnonzero(is_claim & (clusters % stride == 0))
    cells = defaultdict(list)
    for cluster, code in zip(clusters[rows].tolist(), column.codes[rows].tolist(), strict=True):
        cells[cluster].append(column.values[code])
    return list(cells.values())


def _sampled_by_source(batch: Batch, column: Column) -> dict[int, list[Value]]:
    """Return each source's first distinct values. The clusters are already in random order."""
    rows = np.flatnonzero(column.codes != NO_CLAIM)
    keys = batch.sources.codes[rows] * len(column.values) + column.codes[rows]
    rows = rows[np.sort(np.unique(keys, return_index=True)[1])]
    samples: dict[int, list[Value]] = defaultdict(list)
    for source, code in zip(
        batch.sources.codes[rows].tolist(), column.codes[rows].tolist(), strict=True
    ):
        if len(samples[source]) < (_SAMPLED_CLAIMS if source == NO_CLAIM else _SAMPLED_PER_SOURCE):
            samples[source].append(column.values[code])
    return samples
