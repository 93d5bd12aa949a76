"""The driver with a server's index that follows it."""

import json
import time

from stream_fusion.core.config import AttributeConfig, Config
from stream_fusion.stream.driver import Driver
from stream_fusion.stream.memory import MemoryBroker
from stream_fusion.stream.ports import FetchRequest
from stream_fusion.web.causes import causes_of
from stream_fusion.web.index import (
    activity,
    history,
    search,
)
from stream_fusion.web.index.database import Database
from stream_fusion.web.index.indexer import Indexer
from tests.support.index_bytes import readable_bytes

CONFIG = Config(attributes={"ssn": AttributeConfig(ignore=True)})
DAY = 86_400
MARKER = "zqxjkvmarker"


class Scene:
    def __init__(self, folder, config=CONFIG):
        self.folder, self.config, self.driver = folder, config, Driver()
        self.driver.clock.now = time.time() - 3600
        self.kafka, self.topics = self.driver.kafka, self.driver.topics
        self.database, self._append, self.kafka.append = None, self.kafka.append, self._append_timed
        self.open()

    def _append_timed(self, outgoing, _, transaction=None):
        self.driver.clock.now += 0.001
        return self._append(outgoing, round(self.driver.clock.now * 1000), transaction)

    def open(self, retention=DAY, config=None, **how):
        if self.database:
            self.database.close()
        self.database = Database(self.folder, **how)
        self.config = config or self.config
        self.indexer = Indexer(self.database, self.topics, retention, self.config)
        self.db = self.database.writer

    def send(self, topic, *items, read=True):
        self.driver.produce(topic, json.dumps(items).encode())
        self.driver.settle()
        if read:
            self.read()

    def fetch(self, topic, now=None):
        ids = {name: self.kafka.topic_ids[name] for name in self.indexer.appliers}
        self.indexer.check_topic_ids(ids, now or time.time())
        logs = [each for each in self.kafka.logs if each.topic == topic]
        offsets = {
            each: self.indexer.offsets.get(each, self.kafka.logs[each].start) for each in logs
        }
        return MemoryBroker(self.kafka, "", None).fetch(FetchRequest(offsets, 0, 2**30))

    def read(self, order=None, now=None):
        for topic in order or self.indexer.appliers:
            self.indexer.apply(self.fetch(topic, now))
            self.indexer.forget_erased()
            self.indexer.scrub()
        self.indexer.clean_up({})
        self.indexer.scrub()

    def make_anew(self, topic):
        self.kafka.topic_ids[topic] += 1
        for each in [each for each in self.kafka.logs if each.topic == topic]:
            del self.kafka.logs[each]

    def found(self, query):
        return [each.cluster_id for each in search.Search(self.db, query).page(100).items]

    def changes(self, name):
        found = history.changes(self.db, name, 100, None, causes_of).items
        return [(each.attribute, each.before, each.after) for each in reversed(found)]

    def decisions(self):
        found = activity.entries(self.db, activity.Filter(), 100, None).items
        return [(each.decision.action, each.decision.cluster_id) for each in reversed(found)]

    def bytes(self):
        return readable_bytes(self.folder.iterdir()).lower()


def override(name, attribute, value, **more):
    return {"cluster_id": name, "attribute": attribute, "value": value} | more


def assigned(record_id, name, source="crm", **more):
    return {"source": source, "record_id": record_id, "cluster_id": name} | more
