"""Builds Debezium events."""


def event(op="c", before=None, snapshot="false", **row):
    source = {"connector": "postgresql", "snapshot": snapshot}
    return {"op": op, "before": before, "after": {"id": 1} | row, "source": source}


def with_default(message):
    status = {"field": "status", "type": "string", "optional": True, "default": "new"}
    return {"schema": {"fields": [{"field": "after", "fields": [status]}]}, "payload": message}
