"""Seeded input for the driver's schedules, with what `fuse` makes of it."""

import json
from functools import cache
from random import Random

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import encode
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library.file_run import FileRun
from stream_fusion.library.inputs import source_of


@cache
def story(number):
    """Records that change, move and go, and decisions about them; and what `fuse` makes of it."""
    chance = Random(number)

    def one(choices):
        return chance.choice(choices)

    def some_records():
        return [{"record_id": name} for name in chance.sample("123", chance.randint(1, 3))]

    records = [
        {
            "cluster_id": one("adx"),
            "record_id": one("123"),
            "values": {"x": one("PQ")},
            "deleted": chance.random() < 0.2,
        }
        for _ in range(7)
    ]
    override = {"cluster_id": one("ad"), "attribute": "x", "value": "R", "records": some_records()}
    overrides = [override, override | {"deleted": True, "records": some_records()}][: one([1, 2])]
    clusters = [
        {"record_id": one("123"), "cluster_id": one("adx")},
        {"cluster_id": "a", "merged_into": one("dx")},
        {"cluster_id": "gone", "erased": True, "records": [{"record_id": one("1456")}]},
    ]
    topics = {"records": records, "overrides": overrides, "clusters": clusters}
    queues = {topic: iter(items) for topic, items in topics.items()}
    order = [topic for topic, items in topics.items() for _ in items]
    messages = [(t, encode(next(queues[t]))) for t in chance.sample(order, len(order))]
    messages.insert(chance.randrange(8), ("records", b"{oops"))
    given = {topic: source_of(topic, items) for topic, items in topics.items()}
    return messages, json.loads(
        encode(FileRun(given.pop("records"), Fusers(Config()), **given).fuse())
    )
