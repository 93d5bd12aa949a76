"""Pairs the record fuser and the fact fuser of one config and its models."""

from collections.abc import Iterable, Sequence

from stream_fusion.core.config import Config
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.facts.fuser import FactFuser, FactModel
from stream_fusion.fusion.accepted import accepted_by_subject
from stream_fusion.fusion.fused import AcceptedFacts
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.records.batch import Batch
from stream_fusion.records.holds import Hold
from stream_fusion.records.model import RecordModel

Claims = tuple[Sequence[Extraction], Sequence[Label]]


class Fusers:
    """Holds the record fuser and the fact fuser of one config and its models."""

    def __init__(
        self,
        config: Config,
        model: RecordModel | None = None,
        fact_model: FactModel | None = None,
        holds: Iterable[Hold] = (),
    ) -> None:
        self.config, self.model = config, model
        self.facts = FactFuser(fact_model, config)
        self.records = Fuser(
            model, config, self.facts.id if fact_model else None, holds, self.facts.schema
        )

    def decides_facts_as(self, other: "Fusers") -> bool:
        """Return whether both have the same fact fuser, and the same records as evidence."""
        ignore_alike = self.records.ignored == other.records.ignored
        return self.facts.id == other.facts.id and (ignore_alike or not self.records.fact_claims)

    def accepted(self, claims: Claims, records: Batch) -> dict[str, AcceptedFacts]:
        """Fuse the claims in the light of their subjects' records, and return facts by subject."""
        verdicts = self.facts.fuse(*claims, self.records.recorded_values(records))
        return accepted_by_subject(verdicts, claims[1], self.facts.schema)
