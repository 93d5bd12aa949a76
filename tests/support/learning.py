"""Generated customers with a broken source, and a driver that has them."""

import json

from stream_fusion.formats.messages.times import parse_time
from stream_fusion.learning.service_models import HoldRevision
from stream_fusion.records.holds import Hold
from stream_fusion.samples.customers import HISTORY_DAYS, time_of
from stream_fusion.stream.source_watch import REPORT_SECONDS
from tests.support.identity_service import Service

EVENT = HISTORY_DAYS + 10
BATCH = EVENT, EVENT + 0.2
_IDS = "cluster_id", "source", "record_id", "updated_at", "deleted"


def day(number):
    return parse_time(time_of(number))


def hold(source="erp", start=10, end=20, attributes=(), **more):
    return Hold("h1", source, tuple(attributes), day(start), end and day(end), **more)


def as_item(row):
    values = {name: value for name, value in row.items() if name not in _IDS}
    return {name: row[name] for name in _IDS if name in row} | {"values": values}


def precision(values, customers, attribute):
    truth = {name: customers.truth[name] for name in values}
    return sum(values[name].get(attribute) == truth[name][attribute] for name in truth) / len(truth)


class LearningService(Service):
    """Its clock starts after all generated times, and `wait` lets the workers' timers run."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.clock.now = day(500) / 1e6

    def send_rows(self, rows):
        for start in range(0, len(rows), 500):
            items = [as_item(row) for row in rows[start : start + 500]]
            self.produce("records", json.dumps(items).encode())
        self.settle()
        return self

    def wait(self, rounds=4):
        for _ in range(rounds):
            self.clock.now += REPORT_SECONDS
            self.settle()
        return self

    @property
    def models_topic(self):
        return self.workers[0].loop.models.topic

    def append(self, messages):
        for message in messages:
            self.kafka.append(message, 0)
        return self.wait(1)

    def decide(self, made):
        """Make or release a hold, as a person does."""
        self.append_only(made)
        return self.wait(1)

    def append_only(self, made):
        (message,) = self.models_topic.messages([HoldRevision(made, by_person=True)])
        self.kafka.append(message, 0)

    def publish(self, model, origin="published", **details):
        return self.append(self.models_topic.messages_to_publish(model, origin, 0, "", **details))

    def holds(self):
        return self.models_topic.state.holds()
