"""Handle Confluent's wire format, in which a schema id precedes Avro, Protobuf or JSON."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple, Protocol
from uuid import UUID

from stream_fusion.core import limits
from stream_fusion.core.config import Encoding
from stream_fusion.core.errors import InvalidItem, Unavailable
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.connect.logical_types import Decoded
from stream_fusion.formats.messages.json_items import too_deep, too_large

SchemaId = int | UUID
Reader = Callable[[bytes], Decoded]

_ID_BYTES = {0: 4, 1: 16}  # By the first byte: a number or a GUID follows.
_LONG_BYTES = 8
_MODULES = {"avro": "avro", "protobuf": "protobuf", "json-schema": "json_schema"}


class Registered(NamedTuple):
    """Holds a schema from the registry, with the schemas that it refers to."""

    encoding: Encoding | None  # Registries leave it out for Avro, and some for all.
    text: str
    references: dict[str, str]  # By name, each after those that it needs itself.
    encrypts_fields: bool = False


class Schemas(Protocol):
    """Looks up schemas in a registry."""

    def find(self, schema_id: SchemaId, subject: str) -> Registered | None:
        """Return the schema, or None if the registry has none. This may raise `Unavailable`.

        Each of a registry's contexts numbers its own schemas, and the subject tells which is meant.
        """


def is_framed(data: bytes) -> bool:
    """Return whether data starts with the wire format's zero byte and a schema id.

    Ids are positive 32-bit numbers, which rules out a key that is a small 64-bit number.
    """
    return len(data) > 4 and data[0] == 0 and int.from_bytes(data[1:5], signed=True) > 0


def framed(schema_id: int, body: bytes) -> bytes:
    """Put the wire format's zero byte and the schema id in front of a message body."""
    return b"\0" + schema_id.to_bytes(4) + body


def needs_encoding(part: str) -> InvalidItem:
    """Return the error for a key or a value in the wire format, on a topic with no encoding."""
    return InvalidItem(
        "not_json",
        f"The {part} is binary, and starts with the id of a Schema Registry's schema. Set this "
        'topic\'s encoding to "avro", "protobuf" or "json-schema", and give --schema-registry.',
    )


class WireDecoder:
    """Decodes each message with the schema that it was written with, so schemas may evolve."""

    def __init__(
        self, topic: str, encoding: Encoding, schemas: Schemas, on_encrypted: Callable[[], None]
    ) -> None:
        """Set up a decoder that calls `on_encrypted` for each message with encrypted fields."""
        self._encoding, self._schemas, self._on_encrypted = encoding, schemas, on_encrypted
        self._topic = topic
        self._encrypting: set[tuple[SchemaId, str]] = set()
        self._reader = lru_cache(256)(self._new_reader)

    def key(self, key: bytes, headers: Mapping[str, bytes | None]) -> bytes:
        """Return the key decoded and written as JSON, or unchanged if it has no schema."""
        schema_id = headers.get("__key_schema_id")
        if not (schema_id or is_framed(key)):
            return key
        try:
            content = self._read((schema_id or b"") + key, "key").content
        except InvalidItem:
            if schema_id or len(key) != _LONG_BYTES:
                raise
            return key  # It is a 64-bit number, whose first bytes only look like a schema's id.
        # Connect's wrapper shows that the key is decoded, so that its text is not taken for Base64.
        return encode({"schema": {"type": "struct"}, "payload": content})

    def value(self, value: bytes, headers: Mapping[str, bytes | None]) -> Decoded:
        """Decode a value, whose schema id is at its start or in a header."""
        return self._read((headers.get("__value_schema_id") or b"") + value, "value")

    def _read(self, data: bytes, part: str) -> Decoded:
        """Decode data that starts with a schema id. `part` is "key" or "value"."""
        if len(data) > limits.MESSAGE_BYTES:
            raise too_large()
        size = _ID_BYTES.get(data[0], 0) if data else 0
        if not 0 < size < len(data):
            raise InvalidItem(
                "bad_field",
                f"The {part} does not start with a schema's id. Write it with a Schema Registry's "
                "serializer; or for plain JSON, take encoding out of this topic's config.",
            )
        head, body = data[1 : size + 1], data[size + 1 :]
        schema_id = UUID(bytes=head) if data[0] else int.from_bytes(head)
        reader = self._reader(schema_id, part)
        if isinstance(reader, str):
            raise InvalidItem("bad_field", reader)
        if (schema_id, part) in self._encrypting:
            self._on_encrypted()
        try:
            return reader(body)
        except (InvalidItem, MemoryError):
            raise
        except RecursionError:
            raise too_deep() from None
        except Exception:  # Each library has its own errors, and their texts quote values.
            raise InvalidItem(
                "bad_field",
                f"The {part} does not fit the schema {schema_id}. Check that --schema-registry is "
                "the one that the producer uses.",
            ) from None

    def _new_reader(self, schema_id: SchemaId, part: str) -> Reader | str:
        """Return a reader for the schema, or a text that says why the schema is unusable.

        A missing schema raises an error instead, so that it is not cached and is asked for again.
        """
        if (schema := self._schemas.find(schema_id, f"{self._topic}-{part}")) is None:
            raise InvalidItem(
                "bad_field",
                f"The registry has no schema {schema_id}, or not all that it refers to. Check that "
                "--schema-registry is the one that the producer uses.",
            )
        if schema.encrypts_fields:
            self._encrypting.add((schema_id, part))
        if part == "value" and schema.encoding not in (None, self._encoding):
            return f'The schema {schema_id} needs encoding = "{schema.encoding}". Set it.'
        guesses = ["avro"] * (part == "key") + [self._encoding]  # A key's encoding may differ.
        for encoding in [schema.encoding] if schema.encoding else guesses:
            module = import_module(f"{__package__}.{_MODULES[encoding]}")
            try:
                reader: Reader = module.reader(schema)
            except (Unavailable, MemoryError):
                raise
            except Exception:
                continue
            return reader
        return f"The schema {schema_id} is no valid {self._encoding}. Check this topic's encoding."
