"""An entity whose values are random markers, and a search for those in the bytes on disk."""

import random
import string
from contextlib import suppress
from pathlib import Path

from kafka.admin import ConfigResource, ConfigResourceType

from tests.support.kafka.harness import eventually, record

PARTITIONS = 4
TOPICS = {
    "records",
    "facts",
    "overrides",
    "fused",
    "internal.locations-changelog",
    "internal.entities-changelog",
}


class Traces:
    """The entity is `jane`. One of her records was in `old` before, which another worker has."""

    def __init__(self, service):
        self.service = service
        self.markers = {name: _marker() for name in ("value", "override", "reason", "fact")}
        self.kept = _marker()
        self.rest = {"old": {"name": "F"}, "other": {"name": self.kept}}
        with service.admin() as admin:
            broker = [ConfigResource(ConfigResourceType.BROKER, "1")]
            settings = admin.describe_configs(broker, config_filter="all")["broker"]["1"]
        self._logs = Path(settings["log.dirs"]["value"])

    def send(self, while_in_old=lambda: None):
        """The input lies in partitions that then get nothing more."""
        service, markers = self.service, self.markers
        records = [record("old", "f", name="F"), record("other", "o", name=self.kept)]
        service.produce("records", *records, partition=0)
        self.send_record("old")
        eventually(lambda: markers["value"] in str(service.values()))
        while_in_old()
        self.send_record("jane")
        # This id puts it in the locations table of the worker that does not have `jane`.
        second = record("jane", "5", source="erp", name="J", phone=markers["value"])
        service.produce("records", second, partition=2)
        service.expect(self.rest | {"jane": {"name": "J", "phone": markers["value"]}})
        override = {"attribute": "city", "value": markers["override"], "reason": markers["reason"]}
        service.produce("overrides", {"cluster_id": "jane"} | override, partition=1)
        fact = {"subject": "jane", "relation": "likes", "object": markers["fact"]}
        service.produce("facts", fact | {"extractor": "e"}, fact | {"correct": True}, partition=1)
        eventually(lambda: all(each in str(service.fused()["jane"]) for each in markers.values()))

    def send_record(self, cluster_id):
        item = record(cluster_id, "1", phone=self.markers["value"])
        self.service.produce("records", item, partition=1)

    def places(self, *markers):
        """The topics and the workers with a file that holds one of the markers."""
        prefix = f"{self.service.name}."
        folders = [
            (each.name.removeprefix(prefix).rpartition("-")[0], each)
            for each in self._logs.glob(f"{prefix}*")
        ]
        folders += [(each.data_dir.name, each.data_dir) for each in self.service.workers]
        # RocksDB's compression can cut a marker, where four of its letters have come before.
        whole = markers or self.markers.values()
        wanted = [each[at : at + 10].encode() for each in whole for at in range(0, len(each), 10)]
        return {name for name, folder in folders if _holds(folder, wanted)}

    def check_gone(self):
        left, logs = self.places(), "".join(each.log for each in self.service.workers)
        assert not left, f"Left in {sorted(left)}.\n{logs}"


def _marker():
    return "".join(random.SystemRandom().choices(string.ascii_uppercase, k=40))


def _holds(folder, markers):
    """A file that goes meanwhile may have been renamed or rewritten, so the search starts over."""
    while True:
        with suppress(FileNotFoundError):
            files = [each for each in folder.rglob("*") if not each.is_dir()]
            indexes = ".index", ".timeindex"  # Offsets and times, in large sparse files.
            contents = (each.read_bytes() for each in files if each.suffix not in indexes)
            return any(marker in content for content in contents for marker in markers)


def share_and_flush(workers):
    """A stop writes the tables' buffers to their files."""
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.wait(90)
        worker.start()
    wait_for_shares(workers)


def wait_for_shares(workers):
    share = f"Assigned {PARTITIONS // len(workers)} of"
    for worker in workers:
        worker.ready()
    eventually(lambda: all(w.log.rfind(share) == w.log.rfind("Assigned") > 0 for w in workers))
