"""The shape of the TOML config. `formats.config_file` reads and checks it."""

from typing import Any, Literal

from msgspec import Struct, field

RuleName = Literal["source_priority", "newest", "most_frequent", "longest", "union"]


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Columns(_Section, frozen=True):
    """Names of a file's special columns, where they are not the usual ones."""

    cluster_id: str | None = None
    source: str | None = None
    record_id: str | None = None
    updated_at: str | None = None


class AttributeConfig(_Section, frozen=True):
    kind: str | None = None
    rule: RuleName | None = None
    sources: tuple[str, ...] = ()  # For source_priority, best first.


class FactConfig(_Section, frozen=True):
    single_valued: tuple[str, ...] = ()
    renamed_extractors: dict[str, str] = {}  # Earlier name -> present name.
    attributes: dict[str, str] = {}  # Relation -> the attribute that it fills or contests.


class TopicConfig(_Section, frozen=True):
    """One of the user's own topics, and where a record's parts are in its messages."""

    topic: str
    source: str
    format: Literal["json", "debezium"] = "json"
    cluster_id: str = "cluster_id"
    record_id: str | tuple[str, ...] = "id"  # Several fields for a composite key.
    updated_at: str | None = None
    attributes: dict[str, str] = {}  # Attribute -> field; empty takes every other field.
    order: Literal["log", "time"] | None = None
    unavailable: str = "__debezium_unavailable_value"  # Debezium's mark for a value left out.

    @property
    def is_ordered_by_time(self) -> bool:
        if self.order:
            return self.order == "time"
        return self.format == "json" and self.updated_at is not None


class Config(_Section, frozen=True):
    constraints: tuple[str, ...] = ()
    real_ids: tuple[str, ...] = ()  # Ids that look like placeholders, and are none.
    columns: Columns = field(default_factory=Columns)
    attributes: dict[str, AttributeConfig] = {}
    groups: dict[str, tuple[str, ...]] = {}
    facts: FactConfig = field(default_factory=FactConfig)
    topics: tuple[TopicConfig, ...] = ()
    worker: dict[str, Any] = {}  # Defaults for the command line's worker and broker options.
