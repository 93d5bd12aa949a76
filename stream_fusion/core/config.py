"""The shape of the TOML config. `formats.config.config_file` reads and checks it."""

from typing import Any, Literal

from msgspec import Struct, field

RuleName = Literal[
    "source_priority",
    "newest",
    "oldest",
    "most_frequent",
    "longest",
    "prefer",
    "min",
    "max",
    "median",
    "union",
]
FactMethod = Literal["consensus", "classifier"]
ColumnType = Literal["text", "number", "integer", "boolean", "date", "timestamp"]
Encoding = Literal["avro", "protobuf", "json-schema"]
Scalar = str | int | float | bool


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Columns(_Section, frozen=True):
    """Names of a file's special columns, where they are not the usual ones."""

    cluster_id: str | None = None
    source: str | None = None
    record_id: str | None = None
    updated_at: str | None = None
    ignore: tuple[str, ...] = ()  # Columns that are not read.

    @property
    def chosen(self) -> dict[str, str]:
        roles = "cluster_id", "source", "record_id", "updated_at"
        return {role: name for role in roles if (name := getattr(self, role))}


class FileConfig(Columns, frozen=True):
    """The columns of one source's files, where they differ from the others'."""

    rename: dict[str, str] = {}  # The file's name for a column -> ours.


class Validity(_Section, frozen=True):
    min: str | int | float | None = None
    max: str | int | float | None = None
    pattern: str | None = None
    one_of: tuple[Scalar, ...] = ()


class RuleConfig(_Section, frozen=True):
    rule: RuleName | tuple[RuleName, ...] | None = None  # Of several, the next settles a tie.
    sources: tuple[str, ...] = ()  # For source_priority, best first.

    @property
    def rules(self) -> tuple[RuleName, ...]:
        return (self.rule,) if isinstance(self.rule, str) else self.rule or ()


class AttributeConfig(RuleConfig, frozen=True):
    values: tuple[Scalar, ...] = ()  # For prefer, best first.
    kind: str | None = None
    locale: str | None = None
    placeholders: tuple[Scalar, ...] = ()
    real: tuple[Scalar, ...] = ()  # Never taken for a placeholder or a dummy.
    valid: Validity | None = None
    ignore: bool = False

    @property
    def real_values(self) -> tuple[Scalar, ...]:
        return *self.real, *self.values, *(self.valid.one_of if self.valid else ())


class GroupConfig(RuleConfig, frozen=True, kw_only=True):
    attributes: tuple[str, ...]
    follow: str | None = None  # The attribute that is decided first.


class SourceConfig(_Section, frozen=True):
    ignore: bool | tuple[str, ...] = False  # All of it, or some attributes.
    locale: str | None = None


class FactConfig(_Section, frozen=True):
    method: FactMethod | None = None  # By default, the one that won in training.
    kinds: dict[str, str] = {}  # Relation -> the kind of its objects.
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
    null: Literal["unknown", "cleared"] = "unknown"
    encoding: Encoding | None = None  # With a Schema Registry. Otherwise it is plain JSON.
    as_sent: tuple[str, ...] = ()  # Attributes that only look like Debezium's counts or Base64.

    @property
    def is_ordered_by_time(self) -> bool:
        if self.order:
            return self.order == "time"
        return self.format == "json" and self.updated_at is not None


class GoldenConfig(_Section, frozen=True):
    """The flat rows of the golden topic, and of tables that `fuse` writes."""

    format: Literal["connect-json", "avro"] = "connect-json"
    columns: tuple[str, ...] = ()  # By default, the model's attributes.
    types: dict[str, ColumnType] = {}  # By default, each follows from its attribute's kind.
    confidence: bool = False  # These add a column for each attribute.
    source: bool = False


class Config(_Section, frozen=True):
    constraints: tuple[str, ...] = ()
    real_ids: tuple[str, ...] = ()  # Ids that look like placeholders, and are none.
    columns: Columns = field(default_factory=Columns)
    files: dict[str, FileConfig] = {}  # By source.
    attributes: dict[str, AttributeConfig] = {}
    groups: dict[str, tuple[str, ...] | GroupConfig] = {}
    sources: dict[str, SourceConfig] = {}
    facts: FactConfig = field(default_factory=FactConfig)
    topics: tuple[TopicConfig, ...] = ()
    golden: GoldenConfig | None = None
    worker: dict[str, Any] = {}  # Defaults for the command line's worker and broker options.
    client: dict[str, Any] = {}  # Further properties for librdkafka.

    @property
    def group_settings(self) -> dict[str, GroupConfig]:
        return {
            name: group if isinstance(group, GroupConfig) else GroupConfig(attributes=group)
            for name, group in self.groups.items()
        }
