"""Serves the read-only lists: search, sources, dead letters and activity."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from stream_fusion.core.limits import NAME_LENGTH
from stream_fusion.formats.dead_letter_search.search import dead_letters_about
from stream_fusion.formats.messages.ignored_fields import may_hold_ignored, without_ignored_fields
from stream_fusion.formats.messages.json_items import load_json
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.stream.ports import Partition
from stream_fusion.web import wording
from stream_fusion.web.index import (
    activity,
    dead_letters,
    entities,
    erasure,
    identity,
    ignoring,
    search,
)
from stream_fusion.web.index.database import get_metadata
from stream_fusion.web.index.paging import LAST, Page
from stream_fusion.web.pages.rendering import csv_download, render
from stream_fusion.web.site import ThisSite, ThisUser
from stream_fusion.web.sources_view import view_sources

router = APIRouter()

Name = Annotated[str, Query(max_length=NAME_LENGTH)]
Position = Annotated[int, Query(ge=0, le=LAST)]

_ROWS = 25
_COLUMNS = 8
_EXPORTED = 10_000


@router.get("/")
def search_page(request: Request, site: ThisSite, q: Name = "", after: str = "") -> Response:
    """Show the entities that match a query, or the newest ones if it is empty."""
    with site.index.reading() as db:
        if q.strip():
            hits = search.find(db, q, _ROWS, after)
            records = (entities.fused(db, hit.cluster_id) for hit in hits.items)
            page = Page(list(filter(None, records)), hits.next)
        else:
            page = entities.newest(db, _ROWS, after)
        details = {
            "total": get_metadata(db, "entities"),
            "waiting": identity.unclustered_sources(db, q.strip()),
        }
    columns = _columns(q, page.items)
    return render(request, "search.html", details | {"q": q, "page": page, "columns": columns})


@router.get("/search.csv")
def search_export(site: ThisSite, q: Name = "") -> Response:
    """Download the fused values of all matching entities as CSV."""
    with site.index.reading() as db:
        found = search.find(db, q, _EXPORTED + 1).items
    _check_size(len(found), "Narrow the search, or read the fused topic.")
    names = sorted({name for hit in found for name in hit.values})
    rows = ([hit.cluster_id, *map(hit.values.get, names)] for hit in found)
    return csv_download("entities.csv", [["cluster_id", *names], *rows])


@router.get("/sources")
def sources_page(
    request: Request, site: ThisSite, days: Annotated[int, Query(ge=1, le=366)] = 1
) -> Response:
    """Show the sources' trust, win rates, copying and placeholders."""
    explainer = site.explainer
    with site.index.reading() as db:
        view, workers_model = view_sources(db, explainer, days), get_metadata(db, "model")
    details = {
        "has_model": bool(explainer.model),
        "is_other": workers_model and explainer.current_id(workers_model) != explainer.fuser.id,
    }
    return render(request, "sources.html", details | {"view": view, "days": days})


@router.get("/dead-letters")
def dead_letters_page(
    request: Request, site: ThisSite, reason: Name = "", after: str = ""
) -> Response:
    """List the dead letters, optionally only those with one reason."""
    with site.index.reading() as db:
        details = {
            "counts": dead_letters.counts(db),
            "page": dead_letters.list_page(db, reason, _ROWS, after),
        }
    return render(request, "dead_letters.html", details | {"reason": reason})


@router.get("/dead-letter")
def dead_letter_page(
    request: Request, site: ThisSite, user: ThisUser, partition: Position, offset: Position
) -> Response:
    """Show a steward one dead letter, withholding any erased or ignored content.

    The message is fetched from Kafka, and is not stored.
    """
    if not user.is_steward:
        raise HTTPException(403, "Only a steward may see a refused message.")
    with site.index.reading() as db:
        dead_letter, erased = dead_letters.at_offset(db, partition, offset), erasure.erased_ids(db)
        ignored = ignoring.in_effect(db)
    place = Partition(site.topics.dead_letters, partition)
    if not (dead_letter and (message := site.follower.message_at(place, offset))):
        raise HTTPException(404, "That letter is no longer in the topic.")
    user_topics = site.explainer.config.topics
    mentions = dead_letters_about([((partition, offset), message.value)], *erased, user_topics)
    is_erased = bool(mentions.places or (mentions.binary and any(erased)))
    content: dict[str, Any] = {} if is_erased else load_json(message.value)
    shown = _without_ignored(content, ignored)
    details = {"letter": dead_letter, "content": shown, "is_erased": is_erased}
    return render(request, "dead_letter.html", details | {"is_ignored": shown is None})


@router.get("/activity")
def activity_page(
    request: Request, site: ThisSite, steward: Name = "", cluster_id: Name = "", after: str = ""
) -> Response:
    """List stewards' decisions, optionally only those of one steward or entity."""
    with site.index.reading() as db:
        page = activity.entries(db, steward, cluster_id, 2 * _ROWS, after)
    details = {"page": page, "steward": steward, "cluster_id": cluster_id}
    return render(request, "activity.html", details | {"retention": site.retention})


@router.get("/activity.csv")
def activity_export(site: ThisSite, steward: Name = "", cluster_id: Name = "") -> Response:
    """Download the matching decisions as CSV."""
    with site.index.reading() as db:
        entries = activity.entries(db, steward, cluster_id, _EXPORTED + 1, None).items
    _check_size(len(entries), "Filter by steward or entity.")
    header = (
        "at",
        "steward",
        "action",
        "cluster_id",
        "from",
        "attribute",
        "value",
        "records",
        "reason",
    )
    return csv_download("activity.csv", [header, *map(_activity_row, entries)])


def _without_ignored(dead_letter: dict[str, Any], ignored: Ignored) -> dict[str, Any] | None:
    """Return the fields to show, or None if ignored values cannot be told from the others."""
    if not ignored:
        return dead_letter
    if dead_letter.get("value_base64") or dead_letter.get("topic") in ignored.topics:
        return None
    value = without_ignored_fields(str(dead_letter.get("value") or "").encode(), ignored)
    if value and may_hold_ignored(value, ignored):
        return None
    # The key is left out, since a bare value does not say what it is.
    return {"value": (value or b"").decode()}


def _activity_row(entry: activity.ActivityEntry) -> list[Any]:
    """Return a decision as a row of the CSV export."""
    decision = entry.decision
    what: tuple[object, object] = None, None
    if decision.override:
        what = decision.override.attribute, decision.override.value
    elif decision.label:
        what = decision.label.label.relation, decision.label.label.object
    records = (
        None if decision.override else " ".join("/".join(record) for record in decision.records)
    )
    who = wording.iso_time(entry.time), decision.steward, decision.action
    return [*who, decision.cluster_id, decision.origin, *what, records, decision.reason]


def _check_size(rows: int, remedy: str) -> None:
    """Refuse an export that has too many rows."""
    if rows > _EXPORTED:
        raise HTTPException(422, f"An export has {_EXPORTED:,} rows at most. {remedy}")


def _columns(query: str, records: list[FusedRecord]) -> list[str]:
    """Choose the attributes to show as columns, preferring those that match the query."""
    names = sorted({name for record in records for name in record.values})
    found = {
        name
        for record in records
        for name, value in record.values.items()
        if len(names) > _COLUMNS and search.matches(query, value)
    }
    return sorted(sorted(names, key=lambda name: name not in found)[:_COLUMNS])
