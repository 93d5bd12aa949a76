"""Joins facts and records: facts become claims on the attributes that they feed, and back."""

from collections.abc import Iterator, Mapping

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import as_text
from stream_fusion.core.names import KnownNames
from stream_fusion.facts.claims import RecordedValue, relation_key
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import FACT_SOURCE
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.fusion.fused import AcceptedFact, AcceptedFacts
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.cells import cluster_of_rows
from stream_fusion.records.domains import ClaimReader
from stream_fusion.values.folding import caseless
from stream_fusion.values.meaning import CLEARED

_UNDATED = Stamp(-(2**62), 0, 0, 0, "", dated=False)  # It is older than any record.


class FactClaims:
    """Knows which relations feed which attributes."""

    def __init__(
        self, config: Config, schema: Schema, names: KnownNames, reader: ClaimReader
    ) -> None:
        self.schema, self._reader = schema, reader
        fed = config.facts.attributes.items()
        self._attributes = {schema.key_of(relation): names.usual(name) for relation, name in fed}
        self._relations = {names.usual(name): relation for relation, name in fed}
        grouped = (name for group in config.group_settings.values() for name in group.attributes)
        self._grouped = set(map(names.usual, grouped))

    def __bool__(self) -> bool:
        return bool(self._attributes)

    def attribute_of(self, relation: str) -> str | None:
        """Return the attribute that a relation feeds, if any."""
        return self._attributes.get(self.schema.key_of(relation))

    def records(
        self, facts: Mapping[str, AcceptedFacts], batch: Batch
    ) -> dict[str, list[RecordChange]]:
        """Return, by subject, a record for each fact that competes for an attribute.

        The accepted facts do. Their rivals do too if the cell has an accepted fact or a real value
        in the batch, unless a rule decides it, since a rule would take no account of their doubt.
        """
        records: dict[str, list[RecordChange]] = {}
        filled = {name: self._clusters_with_a_value(batch, name) for name in self._relations}
        for subject, of_subject in facts.items():
            for relation, attribute, listed in self.feeding(of_subject):
                accepted = [fact for fact in listed if fact.is_accepted]
                is_ruled = attribute in self._grouped or self._reader.settings(attribute).rules
                is_open = not is_ruled and (accepted or subject in filled[attribute])
                for fact in listed if is_open else accepted:
                    identity = FACT_SOURCE, record_id_of(relation, fact)
                    record = RecordChange(
                        _stamp(fact), *identity, subject, {attribute: fact.object}
                    )
                    records.setdefault(subject, []).append(record)
        return records

    def feeding(self, facts: AcceptedFacts) -> Iterator[tuple[str, str, list[AcceptedFact]]]:
        """Yield each relation that feeds an attribute, with that attribute and its facts."""
        for relation, listed in facts.items():
            if attribute := self.attribute_of(relation):
                yield relation, attribute, listed

    def recorded_values(self, batch: Batch) -> list[RecordedValue]:
        """Return the records' values of the attributes that relations feed."""
        found, clusters = [], cluster_of_rows(batch)
        for name in self._relations.keys() & batch.columns.keys():
            column, relation = batch.columns[name], relation_key(self._relations[name])
            rows = np.flatnonzero(column.codes != NO_CLAIM)
            fields = clusters[rows], column.codes[rows], batch.updated[["time", "is_stated"]][rows]
            for cluster, code, (time, is_stated) in zip(*(f.tolist() for f in fields), strict=True):
                if (value := column.values[code]) != CLEARED:
                    claim = batch.cluster_ids[cluster], relation, as_text(value), None
                    found.append(RecordedValue(*claim, time if is_stated else None))
        return found

    def _clusters_with_a_value(self, batch: Batch, attribute: str) -> set[str]:
        """Return the clusters in which a record has a real value for the attribute."""
        if attribute not in batch.columns or not batch.cluster_ids:
            return set()
        cells = self._reader.cells(batch, attribute)
        return {batch.cluster_ids[cluster] for cluster in cells.clusters.of[cells.is_real].tolist()}


def record_id_of(relation: str, fact: AcceptedFact) -> str:
    """Return the id under which a fact's claim appears among the records."""
    return f"{relation}={caseless(fact.object)}"


def _stamp(fact: AcceptedFact) -> Stamp:
    """Return the stamp of a fact's claim, whose time is the latest at which it is stated."""
    statements = fact.support.statements if fact.support else ()
    times = [statement.time for statement in statements if statement.time is not None]
    return _UNDATED.at(max(times), dated=False) if times else _UNDATED
