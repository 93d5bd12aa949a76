"""The service's stages over tables in memory: the real engine and messages, and no broker."""

import json
from itertools import takewhile

from sortedcontainers import SortedDict

from stream_fusion.config import Config
from stream_fusion.engine.latest import settle_record
from stream_fusion.engine.locator import locate
from stream_fusion.engine.partition import EntityPartition
from stream_fusion.engine.rerun import KEEP_ALL, Commit, Idle, Listen, Report, Rerun
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.formats.envelopes import (
    by_cluster,
    by_record,
    pack,
    pack_tally,
    unpack,
    unpack_tally,
)
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fuser import Fuser


class MemoryStore(SortedDict):
    def scan(self, prefix, start=b""):
        found = takewhile(lambda key: key.startswith(prefix), self.irange(max(prefix, start)))
        return ((key, self[key]) for key in found)

    def write(self, writes):
        for key, value in writes.items():
            if value is None:
                self.pop(key, None)
            else:
                self[key] = value


class Worker:
    """Carries out the reruns of some partitions, one action at a time."""

    def __init__(self, stream, partitions, fact_fuser=None):
        self._stream, self._offset = stream, 0
        buffers = {partition: stream.engines[partition].facts for partition in partitions}
        self.rerun = Rerun(fact_fuser or stream.fact_fuser, buffers)
        self._actions = self.rerun.actions()

    def act(self, lag=0):
        """With a lag, it does not hear that many of the newest messages."""
        stream, action = self._stream, next(self._actions)
        if isinstance(action, Commit):
            stream.tallies += [pack_tally(action.partition, each) for each in action.step.tally]
            stream.commit(stream.entities[action.partition], action.step)
        elif isinstance(action, Listen):
            for message in stream.tallies[self._offset : max(len(stream.tallies) - lag, 0)]:
                self._offset += 1
                if message:  # Or it was compacted away.
                    self.rerun.hear(*unpack_tally(*message, ""))
        return action

    def run(self, cutoff=KEEP_ALL):
        """One rerun. Returns its report, or None if it has to wait for other workers."""
        self.rerun.start(cutoff)
        actions = list(iter(self.act, Idle()))
        return next((action for action in actions if isinstance(action, Report)), None)


class Stream:
    def __init__(self, model=None, config=None, fact_model=None, partitions=3):
        self.locations = [MemoryStore() for _ in range(partitions)]
        self.entities = [MemoryStore() for _ in range(partitions)]
        self.history, self.rejections, self.outdated = [], [], 0
        self.tallies = []
        self.restart(model, config, fact_model)

    def restart(self, model=None, config=None, fact_model=None):
        config = config or Config()
        self.fact_fuser = FactFuser(fact_model, config)
        self.fuser = Fuser(model, config, self.fact_fuser.id if fact_model else None)
        schema = self.fact_fuser.schema
        self.engines = [EntityPartition(store, self.fuser, schema) for store in self.entities]
        self.worker = Worker(self, range(len(self.entities)))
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
        """Until all is decided. Returns whether there was anything to do."""
        reports = [self.worker.run(cutoff)]
        while reports[-1].undecided:
            reports.append(self.worker.run(cutoff))
        return reports[0].had_work

    def commit(self, store, step):
        store.write(step.writes)
        self.history += [(key, value and json.loads(value)) for key, value in step.outputs.items()]
        self.rejections += step.rejections
        self.outdated += step.outdated
        self._forward(step.forwards)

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
