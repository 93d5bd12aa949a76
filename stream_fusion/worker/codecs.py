"""Chooses how the user's topics are decoded and how the golden topic is encoded."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.entities.golden import RowCodec
from stream_fusion.formats.connect.golden_rows import ConnectRows
from stream_fusion.formats.io.extras import requiring_extra
from stream_fusion.formats.registry.wire import Schemas
from stream_fusion.fusion.flat_rows import FlatColumn
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.stream.topology import Topics
from stream_fusion.worker.health import Health


def codecs(
    settings: WorkerSettings, config: Config, health: Health
) -> tuple[Schemas | None, Callable[[Sequence[FlatColumn]], RowCodec]]:
    """Return the Schema Registry, if one is needed, and the factory of the golden rows' codec.

    Making a codec for Avro waits until the registry has accepted its schemas.
    """
    writes_avro = config.golden is not None and config.golden.format == "avro"
    users = [f"The encoding of {topic.topic}" for topic in config.topics if topic.encoding]
    users += ['golden.format = "avro"'] * writes_avro
    if not users:
        return None, ConnectRows
    if not settings.schema_registry:
        raise FusionError(f"{users[0]} needs a Schema Registry. Give --schema-registry.")
    with requiring_extra("registry", "--schema-registry"):
        from stream_fusion.formats.registry.avro_rows import AvroRows
        from stream_fusion.worker.schema_registry import SchemaRegistry

        # Now, since their lack would later pass for the fault of a message.
        import_module("grpc_tools")
        import_module("stream_fusion.formats.registry.protobuf")
    registry, topic = SchemaRegistry(settings), Topics(settings.name).golden

    def register(part: str, schema: str) -> int:
        return registry.register(f"{topic}-{part}", schema, health)

    return registry, partial(AvroRows, register=register) if writes_avro else ConnectRows
