"""Implements `stream-fusion tail`."""

import sys
from typing import Annotated

import typer

from stream_fusion.client.topic_io import read_fused, read_topic
from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.files.fused_files import decode_fused
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.kafka.connection import Connection
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.config_guard import current_summary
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
    ignored = Ignored() if dead_letters else _ignored_by_workers(settings)
    if latest and not dead_letters:
        lines = (
            encode(ignored.strip_fused(record) if ignored else record)
            for record in read_fused(settings)
        )
    else:
        topic = topics.dead_letters if dead_letters else topics.fused
        messages = read_topic(settings, topic, follow=follow and not latest)
        # A purge's tombstone under the empty key belongs to no entity.
        lines = (
            _stripped(message.value, ignored) if message.value else _tombstone(message.key or b"")
            for message in messages
            if message.value or message.key
        )
    with progress.hidden(when=dead_letters or not latest):
        for line in lines:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()


def _ignored_by_workers(settings: BrokerSettings) -> Ignored:
    """Return what the workers ignore, or nothing if that cannot be read.

    It is read from the config topic, which is tiny beside the tables that also have it.
    """
    Connection(settings).check_reachable()  # A broker that is away must not be waited for twice.
    try:
        messages = read_topic(settings, Topics(settings.name).config)
        return current_summary((message.key or b"", message.value) for message in messages).ignored
    except FusionError:
        # Older workers made no such topic, and a user may be allowed to read only the fused one.
        # Hiding values is no access control, since any consumer of that topic sees them.
        return Ignored()


def _stripped(value: bytes, ignored: Ignored) -> bytes:
    """Return a fused message without its ignored values.

    The topic keeps messages from before an attribute was ignored, until they are compacted.
    """
    if not ignored:
        return value
    stripped = ignored.strip_fused(record := decode_fused(value))
    return value if stripped == record else encode(stripped)


def _tombstone(key: bytes) -> bytes:
    """Return the JSON line that is printed for a deleted entity."""
    return encode({"cluster_id": key.decode(), "deleted": True})
