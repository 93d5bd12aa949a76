"""Turns a person's decisions on models and holds into messages, for the commands and the pages."""

import time

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.facts.fuser import FactModel
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.learning.service_models import HoldRevision, Publication, Rollback
from stream_fusion.records.holds import Hold
from stream_fusion.records.model import RecordModel
from stream_fusion.resolution.decisions import Signature
from stream_fusion.stream.models_topic import ModelsTopic
from stream_fusion.stream.ports import Outgoing


def revise_hold(topic: ModelsTopic, revised: Hold, by: Signature) -> list[Outgoing]:
    """Return the messages that make, keep or release a hold."""
    steward, reason = by.steward or "", by.reason or ""
    event = HoldRevision(revised, by_person=True, time=_now(), steward=steward, reason=reason)
    return topic.messages([event])


def publish_model(
    topic: ModelsTopic,
    model: RecordModel | FactModel,
    listed: Publication | None,
    config: Config,
    by: Signature,
) -> list[Outgoing]:
    """Return the messages that make a model the current one.

    `listed` is its earlier entry in the history, if it has one, as a proposal does.
    """
    check_model(model, config)
    reason = by.reason or (listed.reason if listed else "")
    trained_on = listed.trained_on if listed else None
    return topic.messages_to_publish(
        model, "published", _now(), reason, trained_on=trained_on, steward=by.steward or ""
    )


def roll_back(
    topic: ModelsTopic, current: Publication, config: Config, by: Signature
) -> list[Outgoing]:
    """Return the messages that withdraw the current model, if the one before it can be used."""
    if previous := topic.state.previous(current.kind):
        check_model(topic.load(previous), config)
    event = Rollback(current.kind, current.id, _now(), by.steward or "", by.reason or "")
    return topic.messages([event])


def check_model(model: RecordModel | FactModel, config: Config) -> None:
    """Raise an error if a worker with this config could not use the model."""
    try:
        if isinstance(model, RecordModel):
            Fusers(config, model)
        else:
            Fusers(config, fact_model=model)
    except FusionError as error:
        raise FusionError(
            f"The model {model.id} does not suit the config, so nothing was changed. {error}"
        ) from None


def _now() -> int:
    return time.time_ns() // 1000
