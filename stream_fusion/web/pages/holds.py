"""Serves the holds, which a steward can make, keep and release."""

import time
from dataclasses import asdict, dataclass
from math import ceil
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from msgspec.structs import replace

from stream_fusion.client.model_decisions import revise_hold
from stream_fusion.core.errors import FusionError
from stream_fusion.core.limits import FACT_TEXT_LENGTH
from stream_fusion.formats.files.hold_files import parse_hold
from stream_fusion.records.holds import Hold, Verdict
from stream_fusion.resolution.decisions import Signature
from stream_fusion.stream.models_topic import ModelsTopic
from stream_fusion.stream.ports import Outgoing
from stream_fusion.web.hold_view import unknown_name, view_hold
from stream_fusion.web.index import health
from stream_fusion.web.index.database import Db
from stream_fusion.web.index.health import DAY
from stream_fusion.web.pages.browsing import Name
from stream_fusion.web.pages.rendering import render, url
from stream_fusion.web.site import ThisSite, ThisUser
from stream_fusion.web.sources_view import MOST_DAYS, Axis, health_of

router = APIRouter()

HoldId = Annotated[str, Query(alias="id", max_length=FACT_TEXT_LENGTH)]
Reason = Annotated[str, Form(max_length=FACT_TEXT_LENGTH)]

_CHARTS = 3


@dataclass
class _Draft:
    """Holds a new hold as its form has it."""

    source: Name = ""
    attributes: Annotated[str, Query(max_length=FACT_TEXT_LENGTH)] = ""
    start: Name = ""
    until: Name = ""

    def checked(self, db: Db) -> Hold:
        """Return the hold, or raise an error that says what is wrong with the form."""
        hold = parse_hold(asdict(self) | {"from": self.start})
        if problem := unknown_name(db, hold):
            raise FusionError(problem)
        return hold


Draft = Annotated[_Draft, Depends()]


@router.get("/holds")
def holds_page(request: Request, site: ThisSite) -> Response:
    """List the holds, the undecided ones first and then the latest."""
    state = site.models.topic().state
    holds = sorted(state.holds(), key=lambda hold: (not hold.is_undecided, -hold.start))
    return render(request, "holds.html", {"holds": holds, "decision_on": state.decision_on})


@router.get("/hold")
def hold_page(request: Request, site: ThisSite, user: ThisUser, hold_id: HoldId) -> Response:
    """Show what a hold's source changed and when, and the form that keeps or releases it."""
    topic = site.models.topic()
    hold = _hold_in(topic, hold_id)
    # The axis reaches back twice as far as the hold, to show what was usual before it.
    age = (time.time() * 1000 - hold.start / 1000) / DAY
    axis = Axis.of_last(days := min(max(ceil(2 * age), 1), MOST_DAYS))
    with site.index.reading() as db:
        view = view_hold(db, site.explainer, hold)
        series = sorted(health.series_in(db, hold), key=lambda pair: -view.counts.get(pair[1], 0))
        charts = [
            (name, health_of(db, name, [source], axis, [hold])) for source, name in series[:_CHARTS]
        ]
    details = {
        "hold": hold,
        "decision": topic.state.decision_on(hold),
        "view": view,
        "shows_values": user.is_steward or hold.state != "released",
        "axis": axis,
        "days": days,
        "charts": charts,
    }
    return render(request, "hold.html", details)


@router.get("/new-hold")
def new_hold_page(request: Request, site: ThisSite, user: ThisUser, draft: Draft) -> Response:
    """Show the form for a new hold and, once it is filled in, what that would set aside."""
    if not user.is_steward:
        raise HTTPException(403, "Only a steward may make a hold.")
    hold = view = problem = None
    with site.index.reading() as db:
        sources = sorted({source for source, _ in health.series(db) if source})
        try:
            if draft != _Draft():
                view = view_hold(db, site.explainer, hold := draft.checked(db))
        except FusionError as error:
            problem = str(error)
    details = {"draft": asdict(draft), "sources": sources, "hold": hold, "view": view}
    return render(
        request, "new_hold.html", {**details, "problem": problem}, 422 if problem else 200
    )


@router.post("/decide/new-hold")
def make_hold(site: ThisSite, user: ThisUser, draft: Draft, reason: Reason = "") -> Response:
    """Make a hold."""
    with site.index.reading() as db:
        hold = draft.checked(db)
        changes = sum(health.count_changes(db, hold).values())
    hold = replace(hold, reason=reason.strip(), changes=changes)

    def plan(topic: ModelsTopic) -> list[Outgoing]:
        if any(other.id == hold.id and other.is_applied for other in topic.state.holds()):
            raise HTTPException(409, f"The same hold exists already, as {hold.id}.")
        return revise_hold(topic, hold, Signature(user.name, None))

    site.models.decide(plan)
    return RedirectResponse(url("/hold", id=hold.id), 303)


@router.post("/decide/hold")
def decide_hold(
    site: ThisSite,
    user: ThisUser,
    hold_id: HoldId,
    basis: Annotated[str, Form()],
    choice: Annotated[Verdict, Form()],
    reason: Reason = "",
) -> Response:
    """Keep or release a hold, if its state is still `basis`."""

    def plan(topic: ModelsTopic) -> list[Outgoing]:
        hold = _hold_in(topic, hold_id)
        if hold.state != basis:
            decision = topic.state.decision_on(hold)
            who = (decision.steward or "someone") if decision else "the service"
            raise HTTPException(
                409, f"The hold is now {hold.state}, as {who} decided. Nothing was sent."
            )
        return revise_hold(topic, hold.decided(choice), Signature(user.name, reason.strip()))

    site.models.decide(plan)
    return RedirectResponse(url("/hold", id=hold_id), 303)


def _hold_in(topic: ModelsTopic, hold_id: str) -> Hold:
    if hold := next((hold for hold in topic.state.holds() if hold.id == hold_id), None):
        return hold
    raise HTTPException(404, f"The service has no hold {hold_id!r}.")
