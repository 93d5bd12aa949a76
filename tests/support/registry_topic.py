"""A user's topic with a stand-in for its Schema Registry."""

import json

from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_fusion.core.config import TopicConfig
from stream_fusion.formats.registry.wire import framed
from stream_fusion.formats.user_topics.decoder import TopicDecoder
from stream_fusion.fusion.changes import Stamp
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.worker.schema_registry import SchemaRegistry

STAMP = Stamp.in_log("t", 0, 0, 1_790_000_000_000_000)


class Topic:
    def __init__(self, encoding, **settings):
        self.registry = SchemaRegistry(WorkerSettings.model_construct(schema_registry="mock://"))
        self.client = self.registry._client
        self.client.get_schema_versions = lambda *_: []  # The mock lacks it, and has no contexts.
        config = TopicConfig("t", "crm", encoding=encoding, **settings)
        self.decoder = TopicDecoder(config, schemas=self.registry)

    def avro(self, schema, value, part=MessageField.VALUE, headers=None, **options):
        schema = schema if isinstance(schema, Schema) else json.dumps(schema)
        serializer = AvroSerializer(self.client, schema, conf=TOPIC_NAMES | options)
        return serializer(value, SerializationContext("t", part, headers))

    def raw(self, kind, text, body, *references):
        return framed(self.client.register_schema("t", Schema(text, kind, list(references))), body)

    def reference(self, kind, name, text):
        self.client.register_schema(name, Schema(text, kind))
        return SchemaReference(name, name, 1)

    def decode(self, value, key=None, headers=()):
        (change,) = self.decoder.decode(key, value, dict(headers), STAMP)
        return change


TOPIC_NAMES = {"subject.name.strategy.type": "TOPIC"}


def record(name="Row", /, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}
