"""Computes the model's `DatasetStatistics` from the training records."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stream_fusion.core.group_index import Indices
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.cells import Cells
from stream_fusion.records.confusions import Confusions
from stream_fusion.records.constraints import Constraint, parse_constraints
from stream_fusion.records.domains import Domain
from stream_fusion.records.features.context import constrained_table, layout_hashes, shapes_of_rows
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.similarity import Pairs, Similarity, Support
from stream_fusion.records.source_votes import SourceIndex, SourceVotes
from stream_fusion.records.statistics import AttributeStatistics, DatasetStatistics
from stream_fusion.records.training.authorities import find_authorities
from stream_fusion.records.training.confusions import few_values, learn_confusions
from stream_fusion.records.training.generality import learn_generality
from stream_fusion.records.training.labels import Labels
from stream_fusion.records.training.similarity import learn_similarity
from stream_fusion.records.training.source_trust import Agreement, SourceTrust
from stream_fusion.records.vocabulary import Counts, Vocabulary, mix

MAX_SOURCES = 20_000
_MAX_PARTNERS = 12  # Every attribute is weighed against each of these.
_MAX_COUNTED = 200_000
_MAX_COLUMNS = 1000


def compute_statistics(
    batch: Batch, labels: dict[str, Labels], domains: Mapping[str, Domain], rules: tuple[str, ...]
) -> DatasetStatistics:
    """Learn the trust, similarities, formats and constraint index that a model freezes."""
    cells = {name: known.cells for name, known in labels.items()}
    constraints = parse_constraints(rules, cells)
    trust, profiles = _from_agreement(batch, cells, domains)
    partners = sorted(cells, key=lambda name: -len(cells[name].rows))[:_MAX_PARTNERS]
    described = [cells[name] for name in partners]
    shapes = [found.appearances.formats["shapes"][found.codes].ravel() for found in cells.values()]
    return DatasetStatistics(
        profiles,
        tuple(partners),
        trust.index,
        find_authorities(batch, labels, trust.index, described),
        _commonest(np.concatenate(shapes).astype(np.intp)),
        _commonest(layout_hashes(np.array(list(map(shapes_of_rows, described))))),
        rules,
        constraints,
        _index(batch, cells, domains, constraints),
    )


def _from_agreement(
    batch: Batch, all_cells: dict[str, Cells], domains: Mapping[str, Domain]
) -> tuple[SourceTrust, dict[str, AttributeStatistics]]:
    """Learn the sources' trust and each attribute's statistics from the claims alone."""
    places = _busiest_sources(batch)
    apart = SourceIndex(places, np.arange(len(places))).locate(batch.sources)
    real = {name: cells.only(cells.is_real) for name, cells in all_cells.items()}
    supports = {name: _support(cells, SourceVotes.of(cells, apart)) for name, cells in real.items()}
    trust = Agreement(supports, batch.sources, places).learn()

    located, profiles = trust.index.locate(batch.sources), {}
    for name, cells in real.items():
        votes, support, weights = (
            SourceVotes.of(cells, located),
            supports[name],
            trust.weights[name],
        )
        similarity, confusions = support.similarity, Confusions.none()
        assert isinstance(similarity, Similarity)
        if similarity.generality:
            generality = learn_generality(support.pairs, votes)
            similarity = replace(similarity, generality=generality)
        if values := few_values(cells, votes):
            # The confusions already say which values are alike.
            similarity = Similarity()
            confusions = learn_confusions(cells, votes, weights, values)
        profiles[name] = AttributeStatistics(
            domains[name],
            weights,
            trust.wrong_values[name],
            _counts(cells.usual["canonical"], otherwise=1),
            _commonest(cells.contests.usual["canonical"]),
            similarity,
            confusions,
        )
    return trust, profiles


def _support(cells: Cells, votes: SourceVotes) -> Support:
    """Learn how the attribute's candidates back each other."""
    similarity = Similarity() if few_values(cells, votes) else learn_similarity(cells)
    return Support(Pairs.of(cells), similarity)


def _busiest_sources(batch: Batch) -> dict[str, int]:
    """Number the MAX_SOURCES sources with the most records, in alphabetical order."""
    sources = batch.sources
    records = np.bincount(sources.codes[sources.codes != NO_CLAIM], minlength=len(sources.values))
    ranked = sorted(zip(-records, sources.values, strict=True))[:MAX_SOURCES]
    return {name: place for place, name in enumerate(sorted(name for n, name in ranked if n))}


def _index(
    batch: Batch,
    cells: dict[str, Cells],
    domains: Mapping[str, Domain],
    constraints: tuple[Constraint, ...],
) -> Counts:
    """Count for each dependency the clusters that claim each left side and each pair of sides."""
    table = constrained_table(batch, cells, domains, constraints)
    keys = [np.zeros(0, np.intp)]
    for number, constraint in enumerate(constraints):
        if found := table.dependency_keys(constraint, number):
            is_known, given, whole = found
            rows = np.flatnonzero(is_known)
            rows = rows[np.unique(mix(whole, table.cluster_of_row)[rows], return_index=True)[1]]
            keys += [given[rows], whole[rows]]
    return _counts(np.concatenate(keys), otherwise=0)


def _counts(keys: Indices, otherwise: int) -> Counts:
    """Count the hashes. One seen once is left out, as it would only recognise its own cluster."""
    kept, counts = _frequent(keys, least=2, limit=_MAX_COUNTED)
    return Counts(Vocabulary(kept), np.append(counts, otherwise))


def _commonest(keys: Indices) -> Vocabulary:
    """Return the hashes that are frequent enough to get a weight of their own."""
    return Vocabulary(_frequent(keys, SETTINGS.min_sightings, _MAX_COLUMNS)[0])


def _frequent(keys: Indices, least: int, limit: int) -> tuple[Indices, Indices]:
    """Return up to `limit` of the commonest keys seen at least `least` times, with counts."""
    distinct, counts = np.unique(keys, return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(limit, int((counts >= least).sum()))])
    return distinct[kept], counts[kept]
