"""Defines the record model, and converts it to and from JSON content and arrays."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Flags, Floats
from stream_fusion.records.confidence import Calibration
from stream_fusion.records.confusions import Confusions
from stream_fusion.records.constraints import parse_constraints
from stream_fusion.records.domains import Domain
from stream_fusion.records.features.linear import Weights
from stream_fusion.records.holds import Hold
from stream_fusion.records.similarity import Similarity
from stream_fusion.records.source_votes import SourceIndex
from stream_fusion.records.statistics import AttributeStatistics, Authorities, DatasetStatistics
from stream_fusion.records.vocabulary import Counts, Vocabulary

Arrays = dict[str, NDArray[Any]]

# One label, as hashes of its cluster id, its attribute and the right claim, and a Bloom filter of
# all the cell's claims. `learning.remembered_labels` makes and reads them.
LABEL = np.dtype([("cluster", "<u8"), ("attribute", "<u4"), ("right", "<u2"), ("claims", "<u8")])
LabelHashes = NDArray[Any]  # Of LABEL.


@dataclass(frozen=True)
class AttributeModel:
    """Holds the weights and the calibration that training learned for one attribute."""

    stages: list[Weights]  # Each scores a cell's candidates. All attributes have as many.
    spelling: Weights  # Scores a candidate's spellings.
    novel: Flags  # Per column of `situations`: the labels hardly ever showed it.
    prior_weights: Weights  # The agreement's. They make the first guess, and decide what is novel.
    calibration: Calibration


@dataclass(frozen=True)
class RecordModel:
    """Holds all that training learned. It hashes values, unless `holds_values` says otherwise."""

    statistics: DatasetStatistics
    by_attribute: dict[str, AttributeModel]
    source_trust: Floats  # Over all attributes. It weighs the vote in one that training never saw.
    holds: tuple[Hold, ...] = ()  # On the bad periods that training found.
    labels: LabelHashes | None = None  # Those that it has learnt from, or None if that is unknown.
    groups: tuple[tuple[str, ...], ...] = ()  # The attributes that belong together.

    @property
    def attributes(self) -> tuple[str, ...]:
        return tuple(self.by_attribute)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self.statistics.source_index.places)

    @property
    def holds_values(self) -> bool:
        """Return whether the model has frequent values, or parts of values, as text."""
        return any(domain.holds_values for domain in self.statistics.domains.values())

    @property
    def stage_count(self) -> int:
        return len(next(iter(self.by_attribute.values())).stages)

    @cached_property
    def id(self) -> str:
        """Return eight hex digits of a digest of the model, without its holds and labels."""
        content, arrays = replace(self, holds=(), labels=None).pack()
        digest = hashlib.sha256(json.dumps(content).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        return digest.hexdigest()[:8]

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the model as content that JSON can hold, and named arrays."""
        statistics = self.statistics
        arrays: Arrays = {
            "copier_groups": statistics.source_index.copier_groups,
            "source_trust": self.source_trust,
            "authorities.sources": statistics.authorities.sources.keys,
            "authorities.shapes": statistics.authorities.shapes.keys,
            "shapes": statistics.shapes.keys,
            "layouts": statistics.layouts.keys,
            **_pack_counts("index", statistics.index),
        }
        attributes = []
        for number, (name, learned) in enumerate(self.by_attribute.items()):
            profile = statistics.profiles[name]
            scorers = [learned.spelling, learned.prior_weights, *learned.stages]
            arrays |= {
                f"{number}.trust": profile.trust,
                f"{number}.common_values": profile.common_values.keys,
                **_pack_counts(f"{number}.frequencies", profile.frequencies),
                f"{number}.novel": learned.novel,
                f"{number}.confused_values": profile.confusions.values.keys,
                f"{number}.base_rates": profile.confusions.base_rates,
                f"{number}.corrections": profile.confusions.corrections,
                f"{number}.weights": np.concatenate([w for s in scorers for w in s.values()]),
            }
            spelling, prior_weights, *stages = [
                {name: len(w) for name, w in s.items()} for s in scorers
            ]
            attributes.append(
                {
                    "name": name,
                    "wrong_values": profile.wrong_values,
                    "similarity": asdict(profile.similarity),
                    "calibration": asdict(learned.calibration),
                    "domain": msgspec.to_builtins(profile.domain),
                    "spelling": spelling,
                    "prior_weights": prior_weights,
                    "stages": stages,
                }
            )
        content: dict[str, Any] = {
            "attributes": attributes,
            "partners": statistics.partners,
            "sources": self.sources,
            "constraints": statistics.rules,
        }
        if self.groups:
            content["groups"] = self.groups
        if self.holds_values:
            content["holds_values"] = True
        if self.holds:
            content["holds"] = msgspec.to_builtins(self.holds)
        if self.labels is not None:
            arrays["labels"] = self.labels
        return content, arrays

    @classmethod
    def unpack(cls, content: dict[str, Any], arrays: Arrays) -> "RecordModel":
        """Rebuild a model from the result of `pack`."""
        profiles, by_attribute = {}, {}
        for number, attribute in enumerate(content["attributes"]):
            profiles[attribute["name"]] = AttributeStatistics(
                msgspec.convert(attribute["domain"], Domain),
                arrays[f"{number}.trust"],
                attribute["wrong_values"],
                _unpack_counts(f"{number}.frequencies", arrays),
                Vocabulary(arrays[f"{number}.common_values"]),
                Similarity(**attribute["similarity"]),
                Confusions(
                    Vocabulary(arrays[f"{number}.confused_values"]),
                    arrays[f"{number}.base_rates"],
                    arrays[f"{number}.corrections"],
                ),
            )
            widths = [attribute["spelling"], attribute["prior_weights"], *attribute["stages"]]
            ends = np.cumsum([width for scorer in widths for width in scorer.values()])
            pieces = iter(np.split(arrays[f"{number}.weights"], ends))
            spelling, prior_weights, *stages = [
                {name: next(pieces) for name in scorer} for scorer in widths
            ]
            novel, calibration = arrays[f"{number}.novel"], Calibration(**attribute["calibration"])
            by_attribute[attribute["name"]] = AttributeModel(
                stages, spelling, novel, prior_weights, calibration
            )
        statistics = DatasetStatistics(
            profiles,
            tuple(content["partners"]),
            SourceIndex(
                {name: n for n, name in enumerate(content["sources"])}, arrays["copier_groups"]
            ),
            Authorities(
                Vocabulary(arrays["authorities.sources"]), Vocabulary(arrays["authorities.shapes"])
            ),
            Vocabulary(arrays["shapes"]),
            Vocabulary(arrays["layouts"]),
            tuple(content["constraints"]),
            parse_constraints(content["constraints"], profiles),
            _unpack_counts("index", arrays),
        )
        holds = msgspec.convert(content.get("holds", ()), tuple[Hold, ...])
        groups = msgspec.convert(content.get("groups", ()), tuple[tuple[str, ...], ...])
        trust, labels = arrays["source_trust"], arrays.get("labels")
        return cls(statistics, by_attribute, trust, holds, labels, groups)


def _pack_counts(name: str, counts: Counts) -> Arrays:
    return {f"{name}.keys": counts.vocabulary.keys, f"{name}.counts": counts.counts}


def _unpack_counts(name: str, arrays: Arrays) -> Counts:
    return Counts(Vocabulary(arrays[f"{name}.keys"]), arrays[f"{name}.counts"])
