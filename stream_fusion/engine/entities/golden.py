"""The golden topic has one flat row for each entity, which is emitted when it changes."""

from hashlib import blake2b
from typing import Any, Protocol

from stream_fusion.core import limits
from stream_fusion.core.config import Config, GoldenConfig
from stream_fusion.core.json_codec import encode_sorted
from stream_fusion.engine.state.store import Rejection, Step
from stream_fusion.fusion.flat_rows import FlatRows
from stream_fusion.fusion.fused import FusedRecord

UNKNOWN_ROW = "?"  # In place of a digest: the topic may have any row, or none.


class RowCodec(Protocol):
    """Encodes the keys and values of the golden topic."""

    key_form: str  # Keys of another form would not replace those that the topic has.

    def key(self, cluster_id: str) -> bytes: ...

    def value(self, row: list[Any]) -> bytes: ...


def golden_settings(config: Config) -> str:
    """Return a digest of the settings by which users choose the golden columns and types."""
    golden = config.golden or GoldenConfig()
    shaping = {
        name: (given.kind, given.ignore, "union" in given.rules)
        for name, given in config.attributes.items()
        if given.kind or given.ignore or "union" in given.rules
    }
    return blake2b(
        encode_sorted([golden.columns, golden.types, shaping]), digest_size=8
    ).hexdigest()


class Golden:
    """Encodes golden rows, and emits those that differ from the last one emitted."""

    def __init__(
        self, rows: FlatRows, codec: RowCodec, topic_id: str, facts_only: bool = False
    ) -> None:
        """With `facts_only`, an entity that has facts and no record gets a row too."""
        self._facts_only = facts_only
        self._rows, self.codec, self._topic_id = rows, codec, topic_id.encode()
        # With another topic or schema, every row differs from the one that went out.
        self.id = self._digest(codec.value(["", *[None] * (len(rows.columns) - 1)]))
        self.id += "+" * facts_only

    def publish(self, name: str, record: FusedRecord | None, last: str, step: Step) -> str:
        """Add the entity's row or tombstone to the step if it changed, and return its digest.

        `last` is the digest of the row that was last emitted. A tombstone's digest is empty.
        """
        if record and not (record.members_total or self._facts_only):
            record = None
        message = (
            self.codec.value(self._rows.row(record, step.invalid_for_column)) if record else None
        )
        if message and len(message) > limits.FUSED_BYTES:
            step.rejections.append(Rejection(name, "too_large", _TOO_LARGE))
            message = None
        digest = self._digest(message) if message else ""
        if digest != last:
            step.golden[name] = message
        return digest

    def _digest(self, message: bytes) -> str:
        return blake2b(self._topic_id + message, digest_size=12).hexdigest()


_TOO_LARGE = (
    f"The golden row would be over {limits.FUSED_BYTES:,} bytes, so the entity has none. Leave "
    "long attributes out of golden.columns."
)
