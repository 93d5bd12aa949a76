"""Serves the review page, which shows one review item at a time, or a random spot check."""

import secrets
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from stream_fusion.web import decisions, review_queue
from stream_fusion.web.guard import local_address
from stream_fusion.web.index import activity, entities, review
from stream_fusion.web.index.database import Db, get_metadata
from stream_fusion.web.index.paging import encode_cursor
from stream_fusion.web.pages.browsing import Name
from stream_fusion.web.pages.entity import entity_context, notice_context
from stream_fusion.web.pages.rendering import MOST_COUNTED, REVIEW_THRESHOLD, render, url
from stream_fusion.web.site import Site, ThisSite, ThisUser

router = APIRouter()

_SPOT_CHECK_EVERY = 5  # One question in this many is a spot check.


@router.get("/review")
def review_page(
    request: Request,
    site: ThisSite,
    user: ThisUser,
    kind: review.Scope = "all",
    attribute: Name = "",
    below: Annotated[float, Query(ge=0, le=1)] = REVIEW_THRESHOLD,
    after: str = "",
    step: Annotated[int, Query(ge=0)] = 0,
    seed: int = 0,
    back: str = "",
    sent: str = "",
) -> Response:
    """Show the next review item after the cursor, or a spot check at regular steps."""
    wanted = review.Filter(kind, attribute, below)
    chosen: dict[str, Any] = {"kind": kind, "attribute": attribute, "below": below}
    with site.index.reading() as db:
        details, entry = notice_context(site, db, user.name, sent), None
        # A question whose answer was undone comes again, once the workers have applied the undo.
        waits = details["is_pending"] and details["decided"] and details["decided"].decision.undoes
        # A filter would bias the estimate.
        if (
            step % _SPOT_CHECK_EVERY == _SPOT_CHECK_EVERY - 1
            and kind in ("all", "cells")
            and not (attribute or waits)
        ):
            entry = _spot_check(db, seed)
        is_check = entry is not None
        if not (entry or waits):
            entry = site.leases.next_for(user.name if user.is_steward else None, db, wanted, after)
        onward = {
            "after": after if is_check or not entry else encode_cursor(entry),
            "step": step + 1,
            "seed": secrets.randbits(48),
            "back": url("/review", **chosen, after=after, step=step, seed=seed),
        }
        details |= {
            "chosen": chosen,
            "entry": entry,
            "is_check": is_check,
            "waits": waits,
            "has_begun": bool(after),
            "next": url("/review", **chosen, **onward),
            "back": back and local_address(back),
            "left": review.count(db, wanted, MOST_COUNTED),
            "attributes": entities.attributes(db),
            "precision": activity.precision(
                db, site.explainer.current_id(get_metadata(db, "model"))
            ),
        }
        return render(
            request, "review.html", details | (_item_context(site, db, entry) if entry else {})
        )


def _spot_check(db: Db, seed: int) -> review.QueueEntry | None:
    """Draw a random cell, or return None if there is none or it has a pending decision."""
    entry = review_queue.draw_random_cell(db, seed)
    return None if entry and review_queue.is_decided(db, entry) else entry


def _item_context(site: Site, db: Db, entry: review.QueueEntry) -> dict[str, Any]:
    """Return the template variables for one queue entry."""
    if entry.kind == "suspended":
        suspended = review_queue.suspended_override(db, entry.cluster_id, entry.item)
        assert suspended is not None
        return {
            "suspended": suspended,
            "places": decisions.candidate_entities(db, suspended),
            "basis": decisions.suspended_basis(db, suspended),
        }
    record = entities.fused(db, entry.cluster_id)
    assert record is not None  # It was there when the entry was picked, in this same snapshot.
    return entity_context(site, db, record) | {
        "fact": review_queue.fact_in(record, entry.name, entry.item)
    }
