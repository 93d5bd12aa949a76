"""The Faust app, which subscribes, receives rebalances, and runs the agent and the timers."""

from typing import Any

import faust

from stream_fusion.kafka.member import Member
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.stream.loop import Loop
from stream_fusion.stream.ports import Partition
from stream_fusion.worker.monitor import Monitor
from stream_fusion.worker.purge import Purge
from stream_fusion.worker.self_training import SelfTraining
from stream_fusion.worker.transport import Delivery, FetchSchema, LibrdkafkaApp


def new_app(
    settings: WorkerSettings,
    loop: Loop,
    member: Member,
    monitor: Monitor,
    purge: Purge,
    training: SelfTraining | None,
) -> LibrdkafkaApp:
    """Return the Faust app whose agent passes each fetch to the loop."""
    app = LibrdkafkaApp(settings.name, member, loop.poll)
    topics = app.topic(*loop.topology.subscription(), schema=FetchSchema(), acks=False)

    @app.agent(topics)
    async def fuse(deliveries: faust.StreamT[Delivery]) -> None:
        async for fetch, handled in deliveries:
            await app.on_loop_thread(loop.process, fetch)
            handled.set()

    async def assigned(*sent: Any, **_: Any) -> None:
        partitions = {Partition(*partition) for partition in sent[1]}
        await app.on_loop_thread(monitor.assigned, partitions)
        await app.on_loop_thread(loop.assign, partitions)

    async def revoked(*_: Any, **__: Any) -> None:
        await app.on_loop_thread(monitor.revoked)
        await app.on_loop_thread(loop.assign, ())

    app.on_partitions_assigned.connect(assigned, weak=False)
    app.on_partitions_revoked.connect(revoked, weak=False)

    @app.timer(settings.consensus_interval)
    async def rerun_consensus() -> None:
        loop.start_rerun()

    @app.timer(1)
    async def train_if_due() -> None:
        if training:
            await app.on_loop_thread(training.check)

    _add_upkeep(app, settings, monitor, purge)
    return app


def _add_upkeep(
    app: LibrdkafkaApp, settings: WorkerSettings, monitor: Monitor, purge: Purge
) -> None:
    """Add the timers for metrics, retention and the purge."""

    @app.timer(5)
    async def tidy() -> None:
        await app.on_loop_thread(monitor.tidy)

    @app.timer(1)
    async def measure_lag() -> None:
        await app.on_other_thread(monitor.measure_lag)

    @app.timer(min(max(settings.input_retention / 2, 1), 30))
    async def trim() -> None:
        await app.on_other_thread(monitor.trim)

    @app.timer(purge.check_interval)
    async def purge_erased_values() -> None:
        await app.on_other_thread(await app.on_loop_thread(purge.due_work))
