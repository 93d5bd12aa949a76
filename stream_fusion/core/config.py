"""Defines the shape of the TOML config. `formats.config.config_file` reads and checks it."""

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
    """A section of the config is immutable, and refuses settings that it does not know."""


class Columns(_Section, frozen=True):
    """Names a file's special columns, where they do not have the default names."""

    cluster_id: str | None = None
    source: str | None = None
    record_id: str | None = None
    updated_at: str | None = None
    ignore: tuple[str, ...] = ()  # Columns that are not read.

    @property
    def chosen(self) -> dict[str, str]:
        """Return the configured column name of each role that has one."""
        roles = "cluster_id", "source", "record_id", "updated_at"
        return {role: name for role in roles if (name := getattr(self, role))}


class FileConfig(Columns, frozen=True):
    """Names the columns of one source's files, where they differ from those of the others."""

    rename: dict[str, str] = {}  # This maps a column's name in the file to its new name.


class Validity(_Section, frozen=True):
    """Limits an attribute's valid values by a range, a pattern or a list."""

    min: str | int | float | None = None
    max: str | int | float | None = None
    pattern: str | None = None
    one_of: tuple[Scalar, ...] = ()


class RuleConfig(_Section, frozen=True):
    """Holds the survivorship rules that choose a value in place of the model."""

    rule: RuleName | tuple[RuleName, ...] | None = None  # Each later rule breaks the ties.
    sources: tuple[str, ...] = ()  # For source_priority, best first.

    @property
    def rules(self) -> tuple[RuleName, ...]:
        """Return the rules as a tuple, whether the config gives none, one or several."""
        return (self.rule,) if isinstance(self.rule, str) else self.rule or ()


class AttributeConfig(RuleConfig, frozen=True):
    """Holds the settings of one attribute."""

    values: tuple[Scalar, ...] = ()  # For prefer, best first.
    kind: str | None = None
    locale: str | None = None
    unit: str | None = None  # Quantities are converted to this, and bare numbers have it.
    placeholders: tuple[Scalar, ...] = ()
    real: tuple[Scalar, ...] = ()  # These values are never taken for placeholders.
    valid: Validity | None = None
    # What values stand for. Reading the config replaces a file's name by its table.
    # With False, the sources' conventions are not learnt.
    map: dict[str, Scalar] | str | bool = True
    # Text that carries no meaning. If either list is given, none is learnt.
    prefixes: tuple[str, ...] | None = None
    suffixes: tuple[str, ...] | None = None
    independent: bool = False  # It is in no learnt group.
    ignore: bool = False

    @property
    def kind_name(self) -> str | None:
        """Return the kind that the config gives, or that its unit implies."""
        return self.kind or (self.unit and "number")

    @property
    def real_values(self) -> tuple[Scalar, ...]:
        """Return the values that the config names as real, preferred or valid."""
        return *self.real, *self.values, *(self.valid.one_of if self.valid else ())


class GroupConfig(RuleConfig, frozen=True, kw_only=True):
    """Names attributes that are decided together, so that their values come from one record."""

    attributes: tuple[str, ...]
    follow: str | None = None  # The attribute that is decided first.


class SourceConfig(_Section, frozen=True):
    """Holds the settings of one source."""

    ignore: bool | tuple[str, ...] = False  # True ignores the source, and a list some attributes.
    locale: str | None = None
    scale: dict[str, float] = {}  # Attribute -> the factor by which its numbers are multiplied.
    # Attribute -> how much of a value it keeps. With False, it loses nothing.
    width: dict[str, int | bool] = {}
    decimals: dict[str, int | bool] = {}

    @property
    def described_attributes(self) -> list[str]:
        """Return the attributes that have a scale, a width or a number of decimals."""
        return [*self.scale, *self.width, *self.decimals]


class FactConfig(_Section, frozen=True):
    """Holds the settings for fusing extracted facts."""

    method: FactMethod | None = None  # By default, the one that won in training.
    kinds: dict[str, str] = {}  # Relation -> the kind of its objects.
    single_valued: tuple[str, ...] = ()
    renamed_extractors: dict[str, str] = {}  # Earlier name -> present name.
    renamed_relations: dict[str, str] = {}  # Other name -> relation.
    attributes: dict[str, str] = {}  # Relation -> the attribute that it supplies claims for.


class DeletedConfig(_Section, frozen=True):
    """Names the field that marks a row of the user's topic as deleted."""

    field: str
    values: tuple[Scalar, ...] = ()  # Without any, true or a time marks a delete.


class TopicConfig(_Section, frozen=True):
    """Describes one of the user's own topics, and where its messages hold a record's parts."""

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
    types: dict[str, str] | None = None  # Field -> how it is encoded, in events without schemas.
    deleted: DeletedConfig | None = None
    integer_keys: bool = False  # Keys are binary integers, even those that could have a schema.

    @property
    def is_ordered_by_time(self) -> bool:
        """Return whether a record's changes are ordered by their time, rather than by the log."""
        if self.order:
            return self.order == "time"
        return self.format == "json" and self.updated_at is not None


class GoldenConfig(_Section, frozen=True):
    """Sets the columns and format of the golden topic's rows, and of tables that `fuse` writes."""

    format: Literal["connect-json", "avro"] = "connect-json"
    columns: tuple[str, ...] = ()  # By default, the model's attributes.
    types: dict[str, ColumnType] = {}  # By default, each follows from its attribute's kind.
    confidence: bool = False  # These add a column for each attribute.
    source: bool = False
    facts_only: bool = False  # Entities that have facts and no record get a row too.


class Config(_Section, frozen=True):
    """Holds the whole config file."""

    constraints: tuple[str, ...] = ()
    real_ids: tuple[str, ...] = ()  # These ids look like placeholders, but are real.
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
    def attribute_names(self) -> list[str]:
        """Return the attributes whose spelling the config sets.

        A source's `ignore` list is left out, since it must not rename what other sources publish.
        """
        grouped = [name for group in self.group_settings.values() for name in group.attributes]
        described = [name for given in self.sources.values() for name in given.described_attributes]
        return [*self.attributes, *grouped, *self.facts.attributes.values(), *described]

    @property
    def group_settings(self) -> dict[str, GroupConfig]:
        """Return each group as a `GroupConfig`, even if the config only lists its attributes."""
        return {
            name: group if isinstance(group, GroupConfig) else GroupConfig(attributes=group)
            for name, group in self.groups.items()
        }
