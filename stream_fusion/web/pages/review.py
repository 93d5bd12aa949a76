"""The review page: one doubt at a time, and now and then a cell drawn at random."""

import secrets
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from stream_fusion.web import decisions, review_queue
from stream_fusion.web.guard import local_address
from stream_fusion.web.index import activity, entities, review
from stream_fusion.web.index.database import Db, note
from stream_fusion.web.index.paging import cursor_of
from stream_fusion.web.pages.browsing import Name
from stream_fusion.web.pages.entity import about, notice
from stream_fusion.web.pages.rendering import DOUBTFUL, MOST_COUNTED, render, url
from stream_fusion.web.site import Site, ThisSite, ThisUser

router = APIRouter()

_ROUND = 5  # The last of each so many is a spot check.


@router.get("/review")
def review_page(
    request: Request,
    site: ThisSite,
    user: ThisUser,
    kind: review.Scope = "all",
    attribute: Name = "",
    below: Annotated[float, Query(ge=0, le=1)] = DOUBTFUL,
    after: str = "",
    step: Annotated[int, Query(ge=0)] = 0,
    seed: int = 0,
    back: str = "",
    sent: str = "",
) -> Response:
    wanted = review.Filter(kind, attribute, below)
    chosen: dict[str, Any] = {"kind": kind, "attribute": attribute, "below": below}
    with site.index.reading() as db:
        details, entry = notice(site, db, user.name, sent), None
        # The question that was undone comes again, once the workers have it so.
        waits = details["is_pending"] and details["decided"] and details["decided"].decision.undoes
        # A filter would bias the estimate.
        if step % _ROUND == _ROUND - 1 and kind in ("all", "cells") and not (attribute or waits):
            entry = _spot_check(db, seed)
        is_check = entry is not None
        if not (entry or waits):
            entry = site.leases.next_for(user.name if user.is_steward else None, db, wanted, after)
        onward = {
            "after": after if is_check or not entry else cursor_of(entry),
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
            "precision": activity.precision(db, note(db, "model")),
        }
        return render(request, "review.html", details | (_item(site, db, entry) if entry else {}))


def _spot_check(db: Db, seed: int) -> review.Entry | None:
    entry = review_queue.draw(db, seed)
    return None if entry and review_queue.is_decided(db, entry) else entry


def _item(site: Site, db: Db, entry: review.Entry) -> dict[str, Any]:
    if entry.kind == "suspended":
        suspended = review_queue.suspended_override(db, entry.cluster_id, entry.item)
        assert suspended is not None
        return {
            "suspended": suspended,
            "places": decisions.places_of(db, suspended),
            "basis": decisions.suspended_basis(db, suspended),
        }
    record = entities.fused(db, entry.cluster_id)
    assert record is not None  # It was there when the entry was picked, in this same snapshot.
    return about(site, db, record) | {"fact": review_queue.fact_in(record, entry.name, entry.item)}
