"""Opens tables of the older formats on the driver."""

import json
from pathlib import Path

from stream_fusion.engine.state import keys
from stream_fusion.stream.ports import Outgoing
from tests.support.identity_service import Service
from tests.support.stream import Stream

STORED = json.loads((Path(__file__).parents[1] / "engine/format-1.json").read_text())
POSITION = (
    b'{"format":1,"offset":0,"partitions":1,"ids":{},"fused_id":"entities","fused_partitions":1}'
)


def entries(stored):
    return {key.encode("latin-1"): value.encode() for key, value in stored.items()}


def opened():
    stream = Stream(partitions=1)
    for table in "locations", "entities":
        stream.load(table, entries(STORED[table]) | {b"!position": POSITION})
    stream.restart()
    return stream


def as_stored_by_format_2(service):
    """Return a service with the same tables, less all that format 3 has added."""
    old = Service(partitions=4, workers=2)
    old.clock.now = service.clock.now + 1
    old.kafka.topic_ids.clear()
    old.kafka.topic_ids.default_factory = lambda: 2  # The input topics start afresh.
    for worker in service.workers:
        for task in worker.loop.owned.tasks.values():
            entries = {}
            for key, value in task.store.scan(b""):
                if key.startswith(keys.ERASED):
                    entries[key] = json.dumps(json.loads(value)[1]).encode()
                elif key.startswith(keys.LOCATIONS):
                    entries[key] = json.dumps(json.loads(value)[:6]).encode()
                elif not key.startswith(b"!") and not keys.is_part(key, b"y", b"d"):
                    entries[key] = value
            old.load(task.table, entries, task.number)
    for topic in service.topics.tallies, service.topics.fused:
        for message in service.messages(topic):
            old.kafka.append(Outgoing(topic, message.value, message.key, message.partition), 0)
    old.restart()
    return old
