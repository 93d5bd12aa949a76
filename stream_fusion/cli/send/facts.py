"""Implements `send-facts`, which checks all its files before it sends any of them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common.notes import show_notes
from stream_fusion.cli.common.options import ConfigFile, config_from
from stream_fusion.cli.send.sending import (
    CHECK_SECONDS,
    CheckTime,
    IgnoreTimes,
    TimeOptions,
    send_rows,
)
from stream_fusion.engine.unmatched_retractions import UnmatchedRetractions
from stream_fusion.formats.files.fact_files import notes_on_similar_extractors, read_facts
from stream_fusion.formats.messages.times import row_stamp
from stream_fusion.fusion.changes import FactChange, FactInput, Withdrawal
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics


def send_facts(
    context: typer.Context,
    facts: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE",
            help="Tables or TAC runs with facts or labels, which are sent in this order.",
        ),
    ],
    config: ConfigFile = None,
    replace_docs: Annotated[
        bool,
        typer.Option(
            "--replace-docs",
            help="Retract each extractor's earlier facts from the documents in these files.",
        ),
    ] = False,
    ignore_times: IgnoreTimes = False,
    check_time: CheckTime = CHECK_SECONDS,
) -> None:
    """Send files of extracted facts, labels or retractions to the service."""
    settings: BrokerSettings = context.obj
    real_ids = config_from(config).real_ids
    # Otherwise a row that is older than the stored fact would be withdrawn and not come back.
    times = TimeOptions(ignore_times or replace_docs, check_time)
    changes = [change for file in facts for change in read_facts(file, real_ids)]
    unmatched = UnmatchedRetractions(changes)
    unmatched.match(changes)
    extractions = [change.extraction for change in changes if isinstance(change, FactChange)]
    show_notes(notes_on_similar_extractors(extraction.extractor for extraction in extractions))
    if replace_docs:
        if count := sum(extraction.doc is None for extraction in extractions):
            show_notes([f"Rows that name no doc, and so replace no document: {count:,}."])
        changes = list(_replacing_documents(changes))
    topic = Topics(settings.name).facts
    send_rows(settings, topic, changes, "fact", len(changes), times, real_ids, unmatched)


def _replacing_documents(changes: Iterable[FactInput]) -> Iterator[FactInput]:
    """Yield the changes, with a withdrawal before an extractor's first fact from each document."""
    replaced = set()
    for change in changes:
        if isinstance(change, FactChange):
            extractor, doc = change.extraction.extractor, change.extraction.doc
            if doc is not None and (extractor, doc) not in replaced:
                replaced.add((extractor, doc))
                yield Withdrawal(row_stamp(0, None), extractor, doc, is_replacing=True)
        yield change
