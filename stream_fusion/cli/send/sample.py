"""Implements `stream-fusion send-sample`."""

import re
import time
from itertools import count, islice
from typing import Annotated

import typer

from stream_fusion.cli.fuse.sample import Companies, Seed
from stream_fusion.client.topic_io import send_changes, some_records
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.files.fact_files import read_facts
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.formats.tables.json_rows import InMemoryRows
from stream_fusion.samples.records import generate_records
from stream_fusion.samples.trickle import trickle
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics


def send_sample(
    context: typer.Context,
    companies: Companies = 1000,
    rate: Annotated[
        int, typer.Option(min=1, metavar="N", help="The number of companies to send per second.")
    ] = 5,
    seconds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after this many seconds.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Send a steady feed of generated records, moves, deletes and facts, until stopped.

    The command refuses a --name that holds real data, because the generated data would mix with it.
    """
    settings: BrokerSettings = context.obj
    _check_no_real_data(settings)
    topics, feed = Topics(settings.name), trickle(companies, seed)
    typer.echo(f"Sending generated data to {topics.records} and {topics.facts}.", err=True)
    for _ in islice(count(), seconds):
        started, visits = time.monotonic(), list(islice(feed, rate))
        if rows := [row for records, _ in visits for row in records]:
            send_changes(
                settings, topics.records, read_records(InMemoryRows("feed", rows), Config())
            )
        if rows := [row for _, facts in visits for row in facts]:
            send_changes(settings, topics.facts, read_facts(InMemoryRows("feed", rows)))
        time.sleep(max(0, started + 1 - time.monotonic()))


def _check_no_real_data(settings: BrokerSettings) -> None:
    """Raise an error if the service's first records do not look like generated ones."""
    generated = set().union(*generate_records(100, seed=0)[0])
    for cluster_id, attributes in some_records(settings):
        if not (re.fullmatch(r"c\d+", cluster_id) and generated.issuperset(attributes)):
            raise FusionError(
                f"The service {settings.name!r} holds records that are not generated ones, and "
                "these would be fused with them. Give another --name."
            )
