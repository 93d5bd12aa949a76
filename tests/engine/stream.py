"""The service's stages over tables in memory: the real engine and messages, and no broker."""

import json

from stream_fusion.config import Config
from stream_fusion.engine.changes import RecordChange
from stream_fusion.engine.fusion import Fuser
from stream_fusion.engine.latest import settle_record
from stream_fusion.engine.locator import locate
from stream_fusion.engine.partition import EntityPartition
from stream_fusion.engine.rerun import KEEP_ALL
from stream_fusion.facts.judge import FactJudge
from stream_fusion.facts.tally import Tally
from stream_fusion.formats.envelopes import by_cluster, by_record, pack, unpack
from stream_fusion.json_codec import encode


class MemoryStore(dict):
    def scan(self, prefix, start=b""):
        return iter(sorted((k, v) for k, v in self.items() if k.startswith(prefix) and k >= start))

    def write(self, writes):
        for key, value in writes.items():
            if value is None:
                self.pop(key, None)
            else:
                self[key] = value


class Stream:
    def __init__(self, model=None, config=None, fact_model=None, partitions=3):
        self.locations = [MemoryStore() for _ in range(partitions)]
        self.entities = [MemoryStore() for _ in range(partitions)]
        self.history, self.rejections, self.outdated = [], [], 0
        self._tallies = {}
        self.restart(model, config, fact_model)

    def restart(self, model=None, config=None, fact_model=None):
        config = config or Config()
        self.judge = FactJudge(fact_model, config.facts)
        self.fuser = Fuser(model, config, self.judge.id if fact_model else None)
        self.engines = [EntityPartition(store, self.fuser, self.judge) for store in self.entities]
        for store, engine in zip(self.entities, self.engines, strict=True):
            self.commit(store, engine.take_over([]))

    def send(self, *changes):
        records = [change for change in changes if isinstance(change, RecordChange)]
        self.locate(records)
        self._forward([change for change in changes if not isinstance(change, RecordChange)])
        return self

    def locate(self, changes):
        handovers = []
        for partition, routed in by_record(changes, len(self.locations)).items():
            store = self.locations[partition]
            self.commit(store, step := locate(store, _over_the_wire(routed)))
            handovers += step.handovers
        if handovers:
            self.locate(handovers)

    def fuse_again(self):
        for store, engine in zip(self.entities, self.engines, strict=True):
            for step in engine.fuse_again():
                self.commit(store, step)

    def rerun(self, cutoff=KEEP_ALL):
        """Returns how many steps it took."""
        pairs, steps = list(zip(self.entities, self.engines, strict=True)), 0
        for partition, (store, engine) in enumerate(pairs):
            for step in engine.rerun.tally(cutoff) if engine.rerun.needs_tally(cutoff) else ():
                steps += self.commit(store, step)
                self._tallies |= {partition: step.tally[1]} if step.tally else {}
        total = sum(self._tallies.values(), Tally())
        consensus, name = self.judge.solve(total), self.judge.id + encode(total).decode()
        for store, engine in pairs:
            for step in (
                engine.rerun.decide(consensus, name) if engine.rerun.needs_deciding(name) else ()
            ):
                steps += self.commit(store, step)
        return steps

    def commit(self, store, step):
        store.write(step.writes)
        self.history += [(key, value and json.loads(value)) for key, value in step.outputs.items()]
        self.rejections += step.rejections
        self.outdated += step.outdated
        self._forward(step.forwards)
        return 1

    def fused(self):
        """The live entities' last messages, without their versions."""
        return {key: fused | {"version": 1} for key, fused in dict(self.history).items() if fused}

    def values(self):
        return {key: fused["values"] for key, fused in self.fused().items()}

    def stored(self):
        tables = [*self.locations, *self.entities]
        return b"".join(key + value for store in tables for key, value in store.items())

    def _forward(self, changes):
        for partition, routed in by_cluster(changes, len(self.entities)).items():
            step = self.engines[partition].apply(_over_the_wire(routed))
            self.commit(self.entities[partition], step)


def latest_records(changes):
    records = {}
    for change in changes:
        key = change.source, change.record_id
        records[key] = settle_record(records.get(key), change)
    return [record.change for record in records.values() if record.change.cluster_id]


def _over_the_wire(changes):
    return [change for message in pack(changes, None) for change in unpack(message, "").changes]
