"""Describes each field of the API's messages, and gives an example of each request."""

from typing import Any

_CLUSTER_ID = "The entity's id."
_CONFIDENCE = "The probability that the value is right, from 0 to 1."
_DECIDED_BY = "What chose the value: `model`, `vote`, `rule` or `override`."
_VALUES = "The fused value of each attribute that has one."
_MEMBERS_TOTAL = "How many records the entity has."
_STEWARD, _REASON = "Who made the override.", "Why the override was made."
_HOLD = "The id of a hold that has set aside a change to the cell."
_PAGE = {
    "items": "The items of this page.",
    "next": "Give it as `after` for the next page. It is null on the last one.",
}
# By the type's title, without the parameter of a generic one.
_FIELDS = {
    "Page": _PAGE,
    "Matches": _PAGE | {"total": "How many entities match, counted up to 10,000."},
    "Problem": {"detail": "The cause and the remedy."},
    "FusedRecord": {
        "cluster_id": _CLUSTER_ID,
        "version": "It rises with each new fused record of the entity.",
        "model": "An id of the models and the config that fused this version.",
        "values": _VALUES,
        "evidence": "How each attribute was decided.",
        "facts": "The accepted facts, by relation.",
        "members": "The entity's first 1,000 records.",
        "members_total": _MEMBERS_TOTAL,
        "merged_from": "The ids of the entities that it has absorbed.",
    },
    "Evidence": {
        "confidence": _CONFIDENCE,
        "decided_by": _DECIDED_BY,
        "records": "The first five records that give the value, in any spelling.",
        "alternatives": "Up to ten other values that were claimed.",
        "records_total": "How many records give the value.",
        "alternatives_total": "How many other values were claimed.",
        "rule": "The config's rules that decided, if any did.",
        "group": "The group of attributes that were taken from one record together.",
        "hold": _HOLD,
        "steward": _STEWARD,
        "reason": _REASON,
        "decided_at": "When the override was made, in ISO 8601.",
        "contradicted": "No source has the override's value, or still says what its steward saw.",
    },
    "Alternative": {
        "value": "A value that was claimed and not chosen.",
        "confidence": _CONFIDENCE,
        "held": "Whether a hold has set it aside.",
        "as_of": "When it was last stated. Only a cell with facts gives this.",
    },
    "RecordRef": {
        "source": "The record's source, or null if it has none.",
        "record_id": "The record's id within its source.",
    },
    "AcceptedFact": {
        "object": "The fact's object, in its best spelling.",
        "probability": "The probability that the fact is right. It is 1 for a labelled fact.",
        "extractors": "The extractors that found it.",
        "spellings": "The object's other spellings.",
        "sources": "The first few places in which it was read.",
        "sources_total": "In how many places it was read.",
        "via": "The first steps of the queries that reached it. Null stands for a direct one.",
        "as_of": "The latest date for which a document states it.",
        "alternatives": "The objects that it has replaced, the latest first.",
    },
    "EarlierObject": {
        "object": "An object that documents gave for an earlier date.",
        "as_of": "The latest date for which a document states it.",
    },
    "Citation": {
        "extractor": "The extractor that read the fact.",
        "doc": "The id of the document, if it gave one.",
        "start": "The offset in the document at which the passage starts.",
        "end": "The offset at which it ends.",
    },
    "FirstStep": {
        "subject": "The entity at which the query began.",
        "relation": "The relation that it followed first.",
        "object": "What that led to, which is the subject of the fact.",
    },
    "Change": {
        "at": "When the fused record changed, in ISO 8601.",
        "version": "The version that it got, or null if the entity ended.",
        "attribute": "The attribute that changed.",
        "from": "The value before, or null for none.",
        "to": "The value after, or null for none.",
        "why": "Sentences that say what caused the change.",
        "decided_by": _DECIDED_BY,
        "confidence": _CONFIDENCE,
        "steward": "Who made the decision that caused it, if a person did.",
        "reason": "The reason that they gave.",
        "hold": _HOLD,
    },
    "Hit": {"cluster_id": _CLUSTER_ID, "values": _VALUES, "members_total": _MEMBERS_TOTAL},
    "Doubt": {
        "kind": "A `cell` or `fact` that may be wrong, or an override that needs a decision.",
        "cluster_id": _CLUSTER_ID,
        "attribute": "The attribute or, for a fact, its relation.",
        "value": "The fused value, the fact's object, or the override's value.",
        "confidence": _CONFIDENCE,
        "decided_by": _DECIDED_BY,
        "records": "The records behind the value.",
        "alternatives": "The other values that were claimed.",
    },
    "Override": {
        "cluster_id": _CLUSTER_ID,
        "attribute": "The attribute to set.",
        "value": "The right value. Null leaves the cell without a value.",
        "deleted": "True lifts the cell's override.",
        "source_values": "If given, the override lasts only while the sources claim just these.",
        "records": "The records that it is made on. Unset, those that the entity has now.",
        "steward": "Who decides. A named token's own name replaces it.",
        "reason": _REASON,
    },
    "Receipt": {"sent": "How many overrides Kafka has taken. The workers apply them later."},
    "ListedHold": {
        "id": "The hold's id, which `keep` and `release` take.",
        "source": "The source whose changes it covers.",
        "attributes": "The attributes that it covers. It is empty for all attributes.",
        "from": "The start of its period, in ISO 8601.",
        "until": "The end of its period, or null for none.",
        "state": "The changes are set aside while it is `open` or `kept`.",
        "reason": "Why it was made.",
        "changes": "About how many changes it covers, or null if they were not counted.",
        "made_by": "`service` or `person`.",
        "chance_wrong": "The probability that the changes are real after all.",
    },
    "Status": {
        "entities": "How many entities the index has.",
        "lag_messages": "How many messages and entities wait to be indexed.",
        "lag_seconds": "How many seconds ago Kafka held no more than the index has now.",
        "has_caught_up": "Whether the index has reached the topics' ends since the server started.",
        "hears_kafka": "Whether Kafka answered when it was last asked.",
    },
}
_EXAMPLES = {
    "/api/entity": "?cluster_id=c3",
    "/api/history": "?cluster_id=c3&limit=10",
    "/api/search": "?q=north+seattle",
    "/api/review": "?attribute=phone&below=0.8",
}
_OVERRIDE = '{"cluster_id": "c3", "attribute": "city", "value": "Seattle", "reason": "Called them"}'


def annotate(document: dict[str, Any]) -> None:
    """Add the descriptions and the examples to an OpenAPI document."""
    for schema in document["components"]["schemas"].values():
        described = _FIELDS.get(schema["title"].partition("[")[0], {})
        for name in described.keys() & schema["properties"].keys():
            schema["properties"][name]["description"] = described[name]
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            address = f"http://127.0.0.1:8080{path}{_EXAMPLES.get(path, '')}"
            command = f"curl -H \"Authorization: Bearer $TOKEN\" '{address}'"
            body = f" --json '{_OVERRIDE}'" if method == "post" else ""
            operation["x-codeSamples"] = [{"lang": "Shell", "source": command + body}]
