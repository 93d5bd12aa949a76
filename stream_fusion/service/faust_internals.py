"""All use of Faust's private names. tests/service/test_faust_internals.py fails if they change.

Faust pays several asyncio tasks per message, reads aborted transactions, and commits offsets of
messages that failed, or stalls at gaps between offsets. So its consumer is given a `getmany` that
hands the agent a whole fetch as one event, and offsets are committed only when we say so.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer.subscription_state import Assignment
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.structs import OffsetAndMetadata
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage, Message

from stream_fusion.service.aiokafka_repairs import repair_aiokafka

Result = TypeVar("Result")

# Kafka's limits on a fetch count compressed bytes; these count them unpacked.
_MOST_BYTES = 48 * 2**20
_OVERHEAD = 500  # Bytes of Python objects per message.
_IDLE_WAIT = 0.25
_FRESH_WAIT = 0.02
_STEP = 100  # Messages unpacked at a time.

# Faust's services log under the module of their class. Their chatter is not ours.
logging.getLogger(__name__).setLevel(logging.ERROR)


@dataclass
class Fetch:
    """What one poll of all assigned partitions gave. It may be nothing."""

    messages: dict[TopicPartition, list[ConsumerRecord]]
    positions: dict[TopicPartition, int]  # Past markers and aborted messages too.
    lag: dict[TopicPartition, int]
    assignment: Assignment
    handled: asyncio.Event = field(default_factory=asyncio.Event)


class FetchSchema(faust.Schema[Any, Any]):
    """The event's value is a `Fetch`. Faust never decodes users' bytes."""

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        """Faust has no settings for the isolation level or the fetch wait."""
        assert isinstance(self.app, BatchApp)
        repair_aiokafka()
        return AIOKafkaConsumer(
            group_id=self.app.conf.id,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            **self.app.consumer_options,
        )


class BatchConsumer(driver.Consumer):
    app: "BatchApp"

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """aiokafka starts each assignment at the committed offsets by itself."""

    async def verify_all_partitions_active(self) -> None:
        """Faust would report our own commits as missing. `/live` watches progress instead."""

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """One event per fetch, and no further fetch until it is handled or the group rebalances.

        Faust drops events in a rebalance, after which every partition starts at its commit again.
        """
        if not self.flow_active:
            await self.wait(self.can_resume_flow)  # type: ignore[arg-type]
            return
        fetch = await self._in_thread(_fetch(self._client()))
        if not fetch.positions:
            self.app.on_idle()
            return
        # A fetch can end before the rebalance that it waited for has reached Faust and the agent.
        while not (self.flow_active and self.app.adopted is fetch.assignment):
            if self._is_void(fetch):
                return
            await asyncio.sleep(0.01)
        tp = TP(*next(iter(fetch.positions)))
        yield tp, _as_message(tp, fetch, self.app.consumer_generation_id)
        while not (fetch.handled.is_set() or self._is_void(fetch)):
            with suppress(TimeoutError):
                await asyncio.wait_for(fetch.handled.wait(), 0.2)

    def current_assignment(self) -> Assignment:
        """A new object after every rebalance, which the group's generation need not be."""
        return _assignment(self._client())

    async def commit_offsets(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """Faust's own commit crashes the worker when the group is rebalancing."""
        await self._in_thread(self._client().commit(dict(offsets)))

    async def rewind(self, fetch: Fetch, partitions: Collection[TopicPartition]) -> None:
        """Takes them out of the fetch. The next one has them from their start."""

        async def seek() -> None:
            for tp in partitions if fetch.assignment.active else ():
                self._client().seek(tp, 0)

        await self._in_thread(seek())
        for tp in partitions:
            fetch.messages.pop(tp, None)
            fetch.positions.pop(tp, None)

    def _is_void(self, fetch: Fetch) -> bool:
        return self.should_stop or not fetch.assignment.active

    def _client(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()

    async def _in_thread(self, call: Coroutine[Any, Any, Result]) -> Result:
        """Faust's queue of calls to its consumer thread would put a commit behind a fetch."""
        loop = self._thread.thread_loop
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, loop))


class _Boot(BootStrategy):
    enable_kafka_producer = False


class BatchApp(faust.App):
    BootStrategy = _Boot

    consumer_options: dict[str, Any]
    adopted: Assignment | None = None  # The assignment whose fetches the agent takes.
    on_idle: Callable[[], None]  # Called in place of the agent while no partition is assigned.

    def _new_transport(self) -> driver.Transport:
        transport = driver.Transport(self.conf.broker_consumer, self)
        transport.Consumer = BatchConsumer  # type: ignore[misc]
        return transport


async def _fetch(client: AIOKafkaConsumer) -> Fetch:
    """What was fetched ahead is as old as the last round, so one fresh fetch is added to it."""
    messages: dict[TopicPartition, list[ConsumerRecord]] = {}
    size, assignment = 0, _assignment(client)
    timeout, refreshed = _IDLE_WAIT, False
    while size < _MOST_BYTES:
        more = await client.getmany(timeout_ms=int(timeout * 1000), max_records=_STEP)
        if not assignment.active:
            # Every partition has gone back to its commit, and `more` is from there.
            messages, assignment = {}, _assignment(client)
        for tp, batch in more.items():
            messages.setdefault(tp, []).extend(batch)
            size += sum(m.serialized_value_size + m.serialized_key_size + _OVERHEAD for m in batch)
        if more:
            timeout = 0
        elif messages and not refreshed:
            timeout, refreshed = _FRESH_WAIT, True
        else:
            break
    states = {tp: assignment.state_value(tp) for tp in assignment.tps}
    positions = {tp: state.position for tp, state in states.items() if state.has_valid_position}
    lag = {tp: max(0, (states[tp].lso or 0) - position) for tp, position in positions.items()}
    return Fetch(messages, positions, lag, assignment)


def _assignment(client: AIOKafkaConsumer) -> Assignment:
    return client._subscription.subscription.assignment


def _as_message(tp: TP, fetch: Fetch, generation: int) -> Message:
    blank: dict[str, Any] = dict.fromkeys(("headers", "key", "checksum"))
    blank |= dict.fromkeys(("offset", "timestamp", "timestamp_type", "serialized_value_size"), 0)
    value = cast(bytes, fetch)
    return ConsumerMessage(tp.topic, tp.partition, value=value, generation_id=generation, **blank)
