"""A simulated service for planning runs of entity resolution."""

from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.engine.file_identities import Identities
from stream_fusion.formats.messages.times import row_stamp
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.resolution import decisions
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.resolution.runs import RunPlan

BY = decisions.Signature("dana", "checked")


def records(**clusters):
    """Each letter is a record."""
    return {("crm", letter): name for name, letters in clusters.items() for letter in letters}


class World:
    def __init__(self, own):
        self.own, self.log = own, []

    def send(self, changes):
        for change in list(changes):
            self.log.append(replace(change, stamp=row_stamp(len(self.log), None)))

    @property
    def identities(self):
        return Identities(self.own, self.log, [], Fusers(Config()).facts.schema)

    @property
    def state(self):
        return Clustering(self.identities.clusters, self.log)

    def run(self, as_given=False, **clusters):
        plan = RunPlan(records(**clusters), self.state, as_given)
        self.send(plan.changes())
        assert list(RunPlan(records(**clusters), self.state, as_given).changes()) == []
        return plan

    def entities(self):
        found = {}
        for (_, letter), name in sorted(self.identities.clusters.items()):
            found[name] = found.get(name, "") + letter
        return found

    def merged(self):
        return dict(self.identities.merged_from())
