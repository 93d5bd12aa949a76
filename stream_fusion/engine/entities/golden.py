"""The golden topic has one flat row for each entity, which is emitted when it changes."""

from hashlib import blake2b
from typing import Any, Protocol

from stream_fusion.core import limits
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.store import Rejection, Step
from stream_fusion.fusion.flat_rows import FlatRows
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.records.model import RecordModel

UNKNOWN_ROW = "?"  # In place of a digest: the topic may have any row, or none.


class RowCodec(Protocol):
    """Encodes the keys and values of the golden topic."""

    key_form: str  # Keys of another form would not replace those that the topic has.

    def key(self, cluster_id: str) -> bytes: ...

    def value(self, row: list[Any]) -> bytes: ...


def golden_rows(fuser: Fuser, config: Config, model: RecordModel | None) -> FlatRows:
    """Return the converter from fused records to golden rows, if their columns are known."""
    if not (model or (config.golden and config.golden.columns)):
        raise FusionError("golden: without a model, the columns are unknown. List golden.columns.")
    return FlatRows(fuser, config, model.attributes if model else ())


class Golden:
    """Encodes golden rows, and emits those that differ from the last one emitted."""

    def __init__(self, rows: FlatRows, codec: RowCodec, topic_id: str) -> None:
        self._rows, self.codec, self._topic_id = rows, codec, topic_id.encode()
        # With another topic or schema, every row differs from the one that went out.
        self.id = self._digest(codec.value(["", *[None] * (len(rows.columns) - 1)]))

    def publish(self, name: str, record: FusedRecord | None, last: str, step: Step) -> str:
        """Add the entity's row or tombstone to the step if it changed, and return its digest.

        `last` is the digest of the row that was last emitted. A tombstone's digest is empty.
        """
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
