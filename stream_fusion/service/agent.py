"""The Faust app: a shell that feeds the pipeline, follows rebalances and commits offsets."""

import asyncio
import logging
from time import monotonic
from typing import Any, cast

import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata

from stream_fusion.service.context import Context
from stream_fusion.service.exit import exit_on_error
from stream_fusion.service.faust_internals import BatchApp, BatchConsumer, Fetch, FetchSchema
from stream_fusion.service.pipeline import Pipeline
from stream_fusion.service.topics import ENTITIES, LOCATIONS

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 1.0
_COMMIT_TIMEOUT = 5.0


class FusionAgent:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._pipeline = Pipeline(context)
        self._turn = asyncio.Lock()
        self._stopping = False
        self._committed_at = 0.0
        self.committed: dict[TopicPartition, OffsetAndMetadata] = {}
        self.app = app = _new_app(context)
        app.on_idle = self._idle
        app.on_partitions_revoked.connect(self._revoked)
        app.on_partitions_assigned.connect(self._assigned)
        source = app.topic(*self._pipeline.topics(), schema=FetchSchema(), acks=False)
        app.agent(source, name="fuse")(self._fuse)

    async def stop(self) -> None:
        """Finish the batch, commit, and leave the group."""
        self._stopping = True
        await self._release()
        async with self._turn:
            await asyncio.to_thread(self._pipeline.close)

    async def _fuse(self, fetches: faust.StreamT[Fetch]) -> None:
        async for fetch in fetches:
            with exit_on_error():
                async with self._turn:
                    if fetch.assignment is self.app.adopted:
                        await self._process(fetch)
            fetch.handled.set()

    async def _process(self, fetch: Fetch) -> None:
        context = self._context
        context.metrics.lagging(fetch.lag, fetch.messages, self._pipeline.held())
        if not await self._apply(fetch):
            self.app.adopted = None  # Later fetches must not be committed past this one.
            return
        if fetch.messages or not any(fetch.lag.values()):
            context.health.progressed(LOCATIONS)
        if monotonic() - self._committed_at > _COMMIT_SECONDS:
            await self._commit()

    async def _apply(self, fetch: Fetch) -> bool:
        """False if the partitions were taken away first."""
        pipeline = self._pipeline
        rewound = await asyncio.to_thread(pipeline.to_rewind, fetch.messages, fetch.assignment.tps)
        if rewound is None:
            return False
        if rewound:
            await cast(BatchConsumer, self.app.consumer).rewind(fetch, rewound)
        return await asyncio.to_thread(pipeline.process, fetch.messages, fetch.positions)

    async def _commit(self) -> None:
        self._committed_at = monotonic()
        offsets = dict(self._pipeline.processed().items() - self.committed.items())
        if not offsets:
            return
        consumer = cast(BatchConsumer, self.app.consumer)
        try:
            await asyncio.wait_for(consumer.commit_offsets(offsets), _COMMIT_TIMEOUT)
        except (KafkaError, TimeoutError) as error:
            log.info("Offsets not committed (%s): messages may repeat.", type(error).__name__)
        else:
            self.committed |= offsets

    async def _release(self) -> None:
        self._context.health.in_group = False
        self._context.interrupted.set()
        async with self._turn:
            self.app.adopted = None
            await asyncio.to_thread(self._pipeline.finish)
            await self._commit()
            self._pipeline.forget_positions()
            self.committed = {}

    async def _revoked(self, *_: Any, **__: Any) -> None:
        with exit_on_error():
            await self._release()

    async def _assigned(self, *_: Any, **__: Any) -> None:
        assignment = cast(BatchConsumer, self.app.consumer).current_assignment()
        with exit_on_error():
            async with self._turn:
                if self._stopping:
                    return
                await asyncio.to_thread(self._pipeline.assign, assignment.tps)
                self.app.adopted = assignment
                self._context.health.in_group = True
                feed, total = self._context.topics.feeds[ENTITIES], self._context.layout.partitions
                own = sum(tp.topic == feed for tp in assignment.tps)
                log.info("Assigned %d of the %d partitions.", own, total)

    def _idle(self) -> None:
        if self._context.health.in_group and self.app.unassigned:
            self._context.health.progressed(LOCATIONS)


def _new_app(context: Context) -> BatchApp:
    settings = context.settings
    app = BatchApp(
        settings.name,
        broker=f"kafka://{settings.broker.split(',')[0]}",
        datadir=context.data_dir.folder,
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
        stream_recovery_delay=0,
    )
    app.consumer_options = context.connection.aiokafka() | {
        # Partitions are dealt in order of client id, so a restarted worker gets its tables back.
        "client_id": f"stream-fusion-{context.data_dir.worker_id}",
        "session_timeout_ms": int(settings.session_timeout * 1000),
        "heartbeat_interval_ms": min(1000, int(settings.session_timeout * 250)),
        "rebalance_timeout_ms": 60_000,
        "metadata_max_age_ms": 10_000,  # How soon a new partition, or a topic made anew, is read.
        "request_timeout_ms": 70_000,
        "max_poll_interval_ms": 24 * 3600 * 1000,  # A restore can be long; a hang ends the process.
        # One fetch per broker is in flight, so a long wait on idle partitions delays busy ones.
        "fetch_max_wait_ms": 25,
        "consumer_timeout_ms": 5,
        "max_partition_fetch_bytes": 2**21,
        "check_crcs": context.connection.checks_crcs,
        "fetch_max_bytes": 2**24,
    }
    return app
