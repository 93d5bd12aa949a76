"""librdkafka as a transport driver of Faust. All that leans on Faust's inner workings is here.

Faust pays several asyncio tasks for each event, so a whole fetch is one event. Its producer,
tables and commits are off: the loop's checkpoint does their work, in one transaction.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

import faust
from faust.app import BootStrategy
from faust.tables import TableManager
from faust.transport import base, consumer, drivers
from faust.types import TP, ConsumerMessage, Message
from mode import ServiceT

from stream_fusion.kafka.member import Member
from stream_fusion.stream.ports import Fetch
from stream_fusion.worker.exit import exit_on_error

Result = TypeVar("Result")

# Faust's services log under the module of their class. Their chatter is not ours.
logging.getLogger(__name__).setLevel(logging.ERROR)


class Delivery(NamedTuple):
    """One fetch on its way through Faust to the agent."""

    fetch: Fetch
    handled: asyncio.Event  # There is no further fetch, and no rebalance, until it is set.


class FetchSchema(faust.Schema[Any, Any]):
    """Passes a `Delivery` through as the event's value, so Faust never decodes users' bytes."""

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class Consumer(consumer.Consumer):
    """Gives Faust the group's rebalances, and one event for each fetch of the loop."""

    app: "LibrdkafkaApp"
    _assigned: frozenset[TP] = frozenset()

    async def subscribe(self, topics: Iterable[str]) -> None:
        await self.app.on_loop_thread(self.app.member.subscribe, list(topics))

    def assignment(self) -> set[TP]:
        return set(self._assigned)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """Report any rebalances to Faust, then yield one fetch and wait until it is handled."""
        for partitions in await self.app.on_loop_thread(self.app.member.rebalances):
            if partitions is None:
                self.app.on_rebalance_start()
                await self.on_partitions_revoked(self.assignment())
                self._assigned = frozenset()
            else:
                self._assigned = frozenset(TP(*partition) for partition in partitions)
                await self.on_partitions_assigned(self.assignment())
        delivery = Delivery(await self.app.on_loop_thread(self.app.poll), asyncio.Event())
        if tp := next(iter(self._assigned), None):
            yield tp, self._to_message(tp, delivery)
            await delivery.handled.wait()

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        """Wrap a whole fetch in one Faust message, whose other fields are blank."""
        blank: dict[str, Any] = dict.fromkeys(("headers", "key", "checksum"))
        blank |= dict.fromkeys(
            ("offset", "timestamp", "timestamp_type", "serialized_value_size"), 0
        )
        generation = self.app.consumer_generation_id
        return ConsumerMessage(*tp, value=record, generation_id=generation, **blank)

    def _unused(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("Only Faust's own tables and commits need this.")

    _commit = _getmany = _new_topicpartition = _seek = create_topic = earliest_offsets = _unused
    highwater = highwaters = key_partition = position = seek_to_committed = seek_wait = _unused
    topic_partitions = _unused


class Transport(base.Transport):
    """Makes Faust use the consumer above, which reads through librdkafka."""

    Consumer = Consumer


class _NoTables(TableManager):
    """A table manager with no tables. Faust lets messages flow only after their recovery."""

    async def wait_until_tables_registered(self) -> None: ...

    async def on_rebalance(self, *_: Any, **__: Any) -> None:
        self.app.flow_control.resume()
        self.app.consumer.resume_flow()
        self.app.on_rebalance_end()


class _Boot(BootStrategy):
    """Starts Faust without its producer and its tables."""

    enable_kafka_producer = False

    def tables(self) -> Iterable[ServiceT]:
        return [cast(faust.App, self.app)._fetcher]


drivers.TRANSPORTS.aliases["librdkafka"] = f"{__name__}:Transport"


class LibrdkafkaApp(faust.App):
    """A Faust app on this transport, with one thread on which the loop runs."""

    BootStrategy = _Boot

    def __init__(self, name: str, member: Member, poll: Callable[[], Fetch]) -> None:
        super().__init__(
            name,
            broker="librdkafka://",
            env={},  # Faust would read some sixty variables with common names.
            TableManager=_NoTables,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
        )
        self.member, self.poll = member, poll
        self._thread = ThreadPoolExecutor(1, "loop")

    async def on_first_start(self) -> None:
        """Skip the making of Faust's folders, which this app does not use."""

    def on_loop_thread(
        self, work: Callable[..., Result], *arguments: Any
    ) -> asyncio.Future[Result]:
        """Run work on the loop's one thread, so that nothing there needs a lock."""
        return self.loop.run_in_executor(self._thread, exit_on_error, work, *arguments)

    async def on_other_thread(self, work: Callable[[], None]) -> None:
        """Run work on another thread, while the loop goes on."""
        await asyncio.to_thread(exit_on_error, work)
