"""Serves the service's models, of which a steward can approve a proposal or roll one back."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from stream_fusion.client.model_decisions import publish_model, roll_back
from stream_fusion.core.errors import FusionError
from stream_fusion.fusion.comparison import Comparison
from stream_fusion.fusion.fuser import Entity, Fuser
from stream_fusion.learning.service_models import Publication, ServiceModels
from stream_fusion.records.model import RecordModel
from stream_fusion.resolution.decisions import Signature
from stream_fusion.stream.models_topic import ModelsTopic
from stream_fusion.stream.ports import Outgoing
from stream_fusion.web.index import entities
from stream_fusion.web.index.paging import LAST
from stream_fusion.web.pages.browsing import Name
from stream_fusion.web.pages.holds import Reason
from stream_fusion.web.pages.rendering import render
from stream_fusion.web.site import Site, ThisSite, ThisUser

router = APIRouter()

# A model may be published several times, so an entry of the history is named by its time too.
Time = Annotated[int, Query(ge=0, le=LAST)]

_EVENTS_SHOWN = 100
_COMPARED_ENTITIES = 500
_EXAMPLES = 2


@router.get("/models")
def models_page(request: Request, site: ThisSite) -> Response:
    """Show the current models, the proposals and the history."""
    state = site.models.topic().state
    details = {
        "current": list(filter(None, [state.current("record"), state.current("fact")])),
        "proposals": state.open_proposals()[:_EVENTS_SHOWN],
        "history": state.history[::-1][:_EVENTS_SHOWN],
        "hidden": max(len(state.history) - _EVENTS_SHOWN, 0),
        "states": {(model.id, model.time): name for model, name in state.listing()},
    }
    return render(request, "models.html", details)


@router.get("/model")
def model_page(request: Request, site: ThisSite, model_id: Name, time: Time) -> Response:
    """Show why a model came and what it changes, with the form to approve or withdraw it."""
    topic = site.models.topic()
    state, model = topic.state, _entry(topic.state, model_id, time)
    current = state.current(model.kind)
    baseline = current if model.is_proposal else state.predecessor(model)
    trained = (entry for entry in state.publications(model.kind) if entry.origin == "trained")
    details: dict[str, Any] = {
        "model": model,
        "state": next(name for listed, name in state.listing() if listed is model),
        "training": next((entry for entry in trained if entry.id == model.id), None),
        "current": current,
        "previous": state.previous(model.kind),
        "baseline": baseline,
        "is_kept": topic.has_bytes(model),
        "basis": _basis(current),
        "comparison": None,
        "problem": None,
    }
    try:
        details["comparison"] = _compare(site, topic, baseline, model)
    except FusionError as error:
        details["problem"] = str(error)
    return render(request, "model.html", details)


@router.post("/decide/model")
def decide_model(
    site: ThisSite,
    user: ThisUser,
    model_id: Name,
    time: Time,
    basis: Annotated[str, Form()],
    reason: Reason = "",
) -> Response:
    """Roll a model back if it is the current one, and otherwise make it that."""
    by, config = Signature(user.name, reason.strip()), site.explainer.config

    def plan(topic: ModelsTopic) -> list[Outgoing]:
        model = _entry(topic.state, model_id, time)
        if _basis(current := topic.state.current(model.kind)) != basis:
            now = f"is now {current.id}" if current else "has been withdrawn"
            raise HTTPException(409, f"The current model {now}. Nothing was sent.")
        if model is current:
            return roll_back(topic, model, config, by)
        return publish_model(topic, topic.load(model), model, config, by)

    site.models.decide(plan)
    return RedirectResponse("/models", 303)


def _entry(state: ServiceModels, model_id: str, time: int) -> Publication:
    for model, _ in state.listing():
        if (model.id, model.time) == (model_id, time):
            return model
    raise HTTPException(404, f"The service has no model {model_id!r} of that time.")


def _basis(current: Publication | None) -> str:
    """Return the token by which a form says which model was current when it was shown."""
    return f"{current.id} {current.time}" if current else "none"


def _compare(
    site: Site, topic: ModelsTopic, old: Publication | None, new: Publication
) -> Comparison:
    """Fuse a sample of today's records with two models, or raise an error that says why not."""
    if new.kind == "fact":
        raise FusionError("Fact models are compared on all facts. Use `stream-fusion compare`.")
    with site.index.reading() as db:
        sample = [Entity(*pair) for pair in entities.sample(db, _COMPARED_ENTITIES).items()]
    sides = []
    for listed in old, new:
        model = topic.load(listed) if listed else None
        assert isinstance(model, RecordModel | None)
        sides.append(Fuser(model, site.explainer.config, holds=topic.state.holds()).fuse(sample))
    comparison = Comparison(_EXAMPLES)
    list(comparison.differences(zip(*sides, strict=True)))
    return comparison
