"""Reads input items from Kafka again when the entities table asks for them.

`engine/facts/kept_out.py` says when it does.
"""

from msgspec.structs import replace

from stream_fusion.engine.state.forwards import Change, Reread
from stream_fusion.formats.messages.dead_letters import DeadLetter, for_gap
from stream_fusion.stream.intake import Intake
from stream_fusion.stream.ports import Broker, Partition


def reread(
    request: Reread, broker: Broker, intake: Intake
) -> tuple[list[Change], list[DeadLetter]]:
    """Return the requested changes that one fetch holds, with a request for the remaining ones.

    Items that Kafka no longer has are reported in a dead letter.
    """
    partition = Partition(request.topic, request.partition)
    first, last = request.items[0][0], request.items[-1][0]
    if broker.topic_ids([request.topic]).get(request.topic) != request.topic_id:
        return [], [for_gap(*partition, first, last)]
    messages = broker.fetch_from(partition, max(first, broker.starts([partition])[partition]))
    reached = messages[-1].offset if messages else last
    wanted = {item for item in request.items if item[0] <= reached}
    offsets = {offset for offset, _ in wanted}
    changes: list[Change] = [
        outcome
        for message in messages
        if message.offset in offsets  # Any other message may be one that stops workers.
        for outcome in intake.decode(message, request.topic_id)
        if not isinstance(outcome, DeadLetter) and (message.offset, outcome.stamp.place) in wanted
    ]
    if remaining := request.items[len(wanted) :]:
        changes.append(replace(request, items=remaining))
    lost = offsets - {message.offset for message in messages}
    return changes, [for_gap(*partition, min(lost), max(lost))] if lost else []
