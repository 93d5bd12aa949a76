"""What the parts of a worker share."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from aiokafka import ConsumerRecord

from stream_fusion.config import Config
from stream_fusion.engine.forwards import Change, Handover
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.formats.dead_letters import DeadLetter
from stream_fusion.formats.envelopes import pack
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.service.connection import Connection
from stream_fusion.service.data_dir import DataDir
from stream_fusion.service.delivery import Outgoing
from stream_fusion.service.health import Health
from stream_fusion.service.metrics import Metrics
from stream_fusion.service.settings import WorkerSettings
from stream_fusion.service.topics import Layout, Topics

Messages = Sequence[ConsumerRecord]


@dataclass(frozen=True)
class Context:
    settings: WorkerSettings
    config: Config
    fuser: Fuser
    fact_fuser: FactFuser
    connection: Connection
    topics: Topics
    layout: Layout
    data_dir: DataDir
    metrics: Metrics
    health: Health
    # Partitions wait for Kafka side by side, but fuse in turn: the model's caches are shared, and
    # each thread that fused would keep the memory of its largest batch.
    engine_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    # Set when the partitions are being taken away, to end retries and restores.
    interrupted: threading.Event = field(default_factory=threading.Event)

    def to_table(
        self, table: str, routed: Mapping[int, Sequence[Change | Handover]], received: int | None
    ) -> list[Outgoing]:
        return [
            Outgoing(self.topics.feeds[table], message, None, partition)
            for partition, changes in routed.items()
            for message in pack(changes, received)
        ]

    def to_dead_letters(self, letters: Iterable[DeadLetter]) -> list[Outgoing]:
        topic = self.topics.dead_letters
        return [Outgoing(topic, part, None, 0) for letter in letters for part in letter.parts]
