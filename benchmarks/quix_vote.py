"""The peer for the service: a plain stateful vote in Quix Streams, exactly once.

It keeps each cluster's records in its state, and emits each attribute's commonest value.
Usage: quix_vote.py BROKER NAME DATA_DIR
"""

import sys
from collections import Counter

from quixstreams import Application

broker, name, data_dir = sys.argv[1:]
app = Application(
    broker_address=broker,
    consumer_group=name,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=1.0,
    state_dir=data_dir,
)


def vote(item, state):
    records = state.get("records", {})
    records[f"{item['source']}/{item['record_id']}"] = item["values"]
    state.set("records", records)
    votes = {}
    for values in records.values():
        for attribute, value in values.items():
            votes.setdefault(attribute, Counter())[value] += 1
    fused = {attribute: counts.most_common(1)[0][0] for attribute, counts in votes.items()}
    return {"cluster_id": item["cluster_id"], "values": fused}


records = app.dataframe(app.topic(f"{name}.records"))
records.apply(vote, stateful=True).to_topic(app.topic(f"{name}.fused"))
app.run()
