"""Holds what a config ignores, in a form that can be stored and applied without that config."""

from msgspec.structs import asdict, astuple, replace

from stream_fusion.core.config import Config
from stream_fusion.core.names import name_key
from stream_fusion.facts.claims import relation_key
from stream_fusion.facts.ignored import ignored_relations
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fused import AcceptedFact, AcceptedFacts, Evidence, FusedRecord
from stream_fusion.records.ignored import IgnoredClaims


class Ignored(IgnoredClaims, frozen=True, omit_defaults=True):
    """Lists the ignored attributes, relations and sources, and strips their values from data.

    The struct is stored, so its fields are part of `STATE_FORMAT`.

    The values of `attributes` and `relations` are removed from the tables. Those of `sources` and
    `source_attributes` stay there, so that they return when the setting is removed.
    """

    relations: frozenset[str] = frozenset()
    # A raw message of a user's topic names neither its source nor, if they are mapped, its
    # attributes. These are the topics of ignored sources, and the fields of ignored attributes.
    topics: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()

    @classmethod
    def of(cls, config: Config) -> "Ignored":
        """Collect the `ignore` settings of a config."""
        named = IgnoredClaims.of(config)
        topics = (topic.topic for topic in config.topics if named.has_source(topic.source))
        fields = (
            name_key(spelling)
            for topic in config.topics
            for attribute, path in topic.attributes.items()
            if named.has_claim(topic.source, attribute) and not named.has_source(topic.source)
            for spelling in (path, path.rpartition(".")[2])
        )
        return cls(
            **asdict(named),
            relations=ignored_relations(config),
            topics=frozenset(topics),
            fields=frozenset(fields),
        )

    def __bool__(self) -> bool:
        return bool(self.attributes or self.sources or self.source_attributes)

    def __or__(self, other: "Ignored") -> "Ignored":
        return Ignored(*map(frozenset.union, astuple(self), astuple(other)))

    def covers(self, other: "Ignored") -> bool:
        """Return whether this ignores everything that `other` ignores."""
        return self | other == self

    def for_all_sources(self) -> "Ignored":
        """Return the part whose values are removed from the tables."""
        return Ignored(self.attributes, relations=self.relations)

    def has_value(self, attribute: str, value: object, evidence: Evidence | None) -> bool:
        """Return whether a fused value shows something that only ignored claims gave."""
        if self.has_attribute(attribute):
            return True
        if evidence is None or evidence.decided_by == "override":
            return False
        are_ignored = [self.has_claim(ref.source, attribute) for ref in evidence.records]
        # A list may be the union of its records' items, so one ignored record is enough.
        return any(are_ignored) and (all(are_ignored) or isinstance(value, list))

    def strip_record(self, record: RecordChange) -> RecordChange:
        """Return the record without its ignored values, or the same object if it has none."""
        names = [*record.values, *(record.earlier or ())]
        if not (gone := {name for name in names if self.has_claim(record.source, name)}):
            return record
        values = {name: value for name, value in record.values.items() if name not in gone}
        history = {name: at for name, at in (record.history or {}).items() if name not in gone}
        earlier = {name: old for name, old in (record.earlier or {}).items() if name not in gone}
        record = replace(record, history=history or None, earlier=earlier or None)
        return replace(record, values=values, is_blank=not values)

    def strip_facts(self, facts: AcceptedFacts) -> AcceptedFacts:
        """Return the facts without those of ignored relations, or reached only through them."""
        if not self.relations:
            return facts
        return {
            relation: kept
            for relation, listed in facts.items()
            if relation_key(relation) not in self.relations
            and (kept := list(filter(None, map(self._strip_first_steps, listed))))
        }

    def strip_fused(self, record: FusedRecord) -> FusedRecord:
        """Return a record that was fused before these settings, without what they ignore."""
        gone = {
            name
            for name in record.values.keys() | record.evidence.keys()
            if self.has_value(name, record.values.get(name), record.evidence.get(name))
        }
        return replace(
            record,
            values={name: value for name, value in record.values.items() if name not in gone},
            evidence={name: cell for name, cell in record.evidence.items() if name not in gone},
            facts=self.strip_facts(record.facts),
        )

    def _strip_first_steps(self, fact: AcceptedFact) -> AcceptedFact | None:
        """Drop a fact's first steps that use ignored relations. Return None if none is left."""
        if not fact.via:
            return fact
        via = [
            step
            for step in fact.via
            if not step or relation_key(step.relation) not in self.relations
        ]
        return replace(fact, via=tuple(via)) if via else None
