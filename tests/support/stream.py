"""The product's driver, with shorthands for tests that send changes and look at the result."""

import json

from stream_fusion.engine.facts.buffer import FactBuffer
from stream_fusion.engine.routing import ENTITIES, LOCATIONS
from stream_fusion.engine.state.latest import apply_record_change
from stream_fusion.formats.messages.envelopes import pack
from stream_fusion.migrations.progress import PROGRESS
from stream_fusion.stream.driver import Driver
from stream_fusion.stream.ports import Outgoing
from tests.support.verifier import crosswalk_of


class Stream(Driver):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.cutoff = None  # Reruns drop the claims from before it.
        self.settle()

    def send(self, *changes):
        self.produce_changes(list(changes))
        self.settle()
        return self

    def restart(self, model=None, config=None, fact_model=None):
        self.topology = self.topology_of(model, config, fact_model)
        for worker in self.workers:
            worker.restart(self.topology, allow_config_change=True)
        self.rebalance()

    def rerun(self):
        """Until all is decided. Returns whether there was anything to do."""
        had_work = False
        for _ in range(30):
            reports = self.rerun_once()
            had_work |= any(report.had_work for report in reports if report)
            if all(report and not report.had_work and not report.undecided for report in reports):
                return had_work
        raise AssertionError(f"The reruns did not come to rest: {reports}")

    def rerun_once(self):
        """Each worker's report, or None if it has to wait for others."""
        self.settle()
        for worker in self.workers:
            worker.reports.clear()
            self.start_rerun(worker)
        self.settle()
        return [next(iter(worker.reports), None) for worker in self.workers]

    def start_rerun(self, worker):
        worker.loop.retention.facts = self.cutoff and self.clock.now - (self.cutoff + 0.5) / 1e6
        worker.loop.start_rerun()
        worker.loop.retention.facts = None

    def feed(self, table, *changes, partition=0):
        """As another worker would send them."""
        for message in pack(changes, None):
            self.kafka.append(Outgoing(self.topics.feeds[table], message, None, partition), 0)
        self.settle()

    def emitted_again(self, cluster_id):
        """What a new owner emits, if the cluster is in its outbox."""
        (store,) = self.stores(ENTITIES)
        return self.topology.entities.take_over(store, [cluster_id]).outputs[cluster_id]

    def load(self, table, entries, partition=0):
        """As an earlier release left them in the changelog."""
        for key, value in ({PROGRESS: None} | entries).items():
            self.kafka.append(Outgoing(self.topics.changelogs[table], value, key, partition), 0)

    def stores(self, table):
        self.settle()
        return [task.store for worker in self.workers for task in worker.loop.owned.of(table)]

    def buffers(self):
        return [FactBuffer(store) for store in self.stores(ENTITIES)]

    def fused(self):
        """The live entities' last messages, without their versions."""
        latest = {m.key.decode(): m.value for m in self.messages(self.topics.fused)}
        return {key: json.loads(value) | {"version": 1} for key, value in latest.items() if value}

    def crosswalk(self):
        return crosswalk_of((m.key, m.value) for m in self.messages(self.topics.crosswalk))

    def values(self):
        return {key: fused["values"] for key, fused in self.fused().items()}

    def stored(self):
        stores = [*self.stores(LOCATIONS), *self.stores(ENTITIES)]
        return b"".join(key + value for store in stores for key, value in store.scan(b""))


def latest_records(changes):
    records = {}
    for change in changes:
        key = change.source, change.record_id
        records[key] = apply_record_change(records.get(key), change)
    return [record.change for record in records.values() if record.change.cluster_id]
