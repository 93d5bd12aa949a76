"""The Faust app. It subscribes, hears rebalances, and runs the agent and the timers."""

from typing import Any

import faust

from stream_fusion.kafka.member import Member
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.stream.loop import Loop
from stream_fusion.stream.ports import Partition
from stream_fusion.worker.monitor import Monitor
from stream_fusion.worker.purge import Purge
from stream_fusion.worker.transport import Delivery, FetchSchema, LibrdkafkaApp


def new_app(
    settings: WorkerSettings, loop: Loop, member: Member, monitor: Monitor, purge: Purge
) -> LibrdkafkaApp:
    app = LibrdkafkaApp(settings.name, member, loop.poll)
    topics = app.topic(*loop.topology.subscription(), schema=FetchSchema(), acks=False)

    @app.agent(topics)
    async def fuse(deliveries: faust.StreamT[Delivery]) -> None:
        async for fetch, handled in deliveries:
            await app.in_turn(loop.process, fetch)
            handled.set()

    async def assigned(*sent: Any, **_: Any) -> None:
        own = {Partition(*partition) for partition in sent[1]}
        await app.in_turn(monitor.assigned, own)
        await app.in_turn(loop.assign, own)

    async def revoked(*_: Any, **__: Any) -> None:
        await app.in_turn(monitor.revoked)
        await app.in_turn(loop.assign, ())

    app.on_partitions_assigned.connect(assigned, weak=False)
    app.on_partitions_revoked.connect(revoked, weak=False)

    @app.timer(settings.consensus_interval)
    async def rerun_consensus() -> None:
        loop.start_rerun()

    _add_upkeep(app, settings, monitor, purge)
    return app


def _add_upkeep(
    app: LibrdkafkaApp, settings: WorkerSettings, monitor: Monitor, purge: Purge
) -> None:
    @app.timer(5)
    async def tidy() -> None:
        await app.in_turn(monitor.tidy)

    @app.timer(1)
    async def measure_lag() -> None:
        await app.beside_turns(monitor.measure_lag)

    @app.timer(min(max(settings.input_retention / 2, 1), 30))
    async def trim() -> None:
        await app.beside_turns(monitor.trim)

    @app.timer(purge.check_interval)
    async def purge_erased_values() -> None:
        await app.beside_turns(await app.in_turn(purge.due_work))
