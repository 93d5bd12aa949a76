"""The driver, with shorthands for records, merges, overrides and facts."""

import json

from stream_fusion.engine.entities.override_tracking import decode_tracked_override
from stream_fusion.engine.locations.locator import waiting_records
from stream_fusion.engine.overrides.placement import OverrideStatus
from stream_fusion.engine.state import keys
from tests.support.stream import Stream


class Service(Stream):
    def say(self, topic, *items):
        for item in items:
            self.produce(topic, json.dumps(item).encode())
        self.rerun()
        return self

    def record(self, cluster_id, *ids, **values):
        items = ({"cluster_id": cluster_id, "record_id": n, "values": values} for n in ids)
        return self.say("records", *items)

    def delete(self, *ids):
        return self.say("records", *({"record_id": n, "deleted": True} for n in ids))

    def assign(self, cluster_id, *ids, **more):
        return self.say(
            "clusters", *({"record_id": n, "cluster_id": cluster_id} | more for n in ids)
        )

    def merge(self, cluster_id, survivor):
        return self.say("clusters", {"cluster_id": cluster_id, "merged_into": survivor})

    def erase(self, cluster_id, erased=True):
        return self.say("clusters", {"cluster_id": cluster_id, "erased": erased})

    def override(self, cluster_id, value=None, **more):
        said = {"value": value} if value else {"deleted": True}
        return self.say("overrides", {"cluster_id": cluster_id, "attribute": "phone"} | said | more)

    def fact(self, subject, target, **more):
        item = {"subject": subject, "relation": "owns", "object": target} | more
        return self.say("facts", item | {"extractor": "e1"}, item | {"extractor": "e2"})

    def phones(self):
        return {name: values.get("phone") for name, values in self.values().items()}

    def owned(self, name):
        return sorted(fact["object"] for fact in self.fused()[name]["facts"].get("owns", []))

    def headers(self):
        return {m.key.decode(): dict(m.headers) for m in self.messages(self.topics.fused)}

    def waiting(self):
        return sum(map(waiting_records, self.stores("locations")))

    def suspended(self):
        stored = (
            entry
            for store in self.stores("entities")
            for entry in store.scan(keys.TRACKED_OVERRIDES)
        )
        followed = (decode_tracked_override(value) for _, value in stored)
        return [each.override.value for each in followed if each.status is OverrideStatus.SUSPENDED]
