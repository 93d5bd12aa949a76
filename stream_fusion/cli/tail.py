"""`stream-fusion tail`."""

import sys
from typing import Annotated

import typer

from stream_fusion import progress
from stream_fusion.json_codec import encode
from stream_fusion.service.kafka.clients import read_fused, read_topic
from stream_fusion.service.settings import BrokerSettings
from stream_fusion.stream.topology import Topics


def tail(
    context: typer.Context,
    follow: Annotated[
        bool, typer.Option(help="Wait for new messages, or stop at the topic's end.")
    ] = True,
    latest: Annotated[
        bool, typer.Option("--latest", help="Print each entity's current record once, and stop.")
    ] = False,
    dead_letters: Annotated[
        bool, typer.Option("--dead-letters", help="Read the dead-letter topic instead.")
    ] = False,
) -> None:
    """Print the fused topic as JSON Lines, from its start. A tombstone has "deleted": true."""
    settings: BrokerSettings = context.obj
    topics = Topics(settings.name)
    if latest and not dead_letters:
        lines = (encode(record) for record in read_fused(settings))
    else:
        topic = topics.dead_letters if dead_letters else topics.fused
        messages = read_topic(settings, topic, follow=follow and not latest)
        # A purge's tombstone under the empty key stands for no entity.
        lines = (each.value or _tombstone(each.key) for each in messages if each.value or each.key)
    with progress.hidden(when=dead_letters or not latest):
        for line in lines:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()


def _tombstone(key: bytes) -> bytes:
    return encode({"cluster_id": key.decode(), "deleted": True})
