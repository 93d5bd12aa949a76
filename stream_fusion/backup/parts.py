"""The names of the parts of a backup."""

from stream_fusion.engine.routing import TABLES
from stream_fusion.stream.topology import Topics

IN_FLIGHT = {table: f"{table}-in-flight" for table in TABLES}
# The commands read stewards' decisions and earlier runs from the clusters topic itself.
APPLIED_CLUSTERS = "applied-clusters"
MODELS = "models"  # The models topic, which also has the holds and the golden columns.


def unread_parts(topics: Topics) -> dict[str, str]:
    """Return the part for each input topic's messages that no worker had read."""
    inputs = topics.records, topics.facts, topics.overrides, topics.clusters
    return {topic: f"unread-{topic.rpartition('.')[2]}" for topic in inputs}


def all_parts(topics: Topics) -> list[str]:
    return [*TABLES, *IN_FLIGHT.values(), APPLIED_CLUSTERS, MODELS, *unread_parts(topics).values()]
