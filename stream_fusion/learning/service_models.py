"""The service's models, holds and golden columns, as the messages of its models topic give them.

Everyone who reads that topic applies its messages in order, and so comes to the same state. That
order also settles a race between two writers.
"""

from collections.abc import Iterator
from itertools import takewhile
from operator import attrgetter
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from stream_fusion.core.config import ColumnType
from stream_fusion.records.holds import Hold, merged_holds

ModelKind = Literal["record", "fact"]
# A model was given to a worker with --model, published by a command, or trained by the service.
Origin = Literal["given", "published", "trained"]
ModelState = Literal["current", "replaced", "withdrawn", "proposed"]
LearningMode = Literal["auto", "watch", "off"]


class Census(Struct, frozen=True, omit_defaults=True):
    """Describes the service's data. Counts of entities and records are estimated from a sample."""

    entities: int = 0
    conflicting: int = 0  # Entities whose records differ in some attribute.
    labels: int = 0  # Overrides that have a value.
    records: dict[str, int] = {}  # By source.
    attributes: dict[str, int] = {}  # How many entities have each.
    following: int = 0  # Changes to a value that another source had already.
    is_behind: bool = False  # Some input has not been counted yet.


class TrainingData(Census, frozen=True, omit_defaults=True):
    """Describes the data that the service trained a model on."""

    is_settled: bool = True  # No load was arriving.
    latest: dict[str, int] = {}  # The time of each source's latest change.
    holds: tuple[Hold, ...] = ()  # Those that were applied.


class Publication(Struct, frozen=True, omit_defaults=True, tag="publication"):
    """Adds a model to the history and, unless it is a proposal, makes it the current one."""

    kind: ModelKind
    id: str
    digest: str  # Of its bytes, which lie in the topic under this name.
    parts: int
    time: int  # Microseconds since 1970.
    origin: Origin
    reason: str = ""
    is_proposal: bool = False
    # A trained model is only proposed if this is no longer the current model's id. "" is none.
    replaces: str = ""
    trained_on: TrainingData | None = None
    steward: str = ""  # Who published it, if they are known.


class Rollback(Struct, frozen=True, omit_defaults=True, tag="rollback"):
    """Makes the model before the current one current again, or none if there was none."""

    kind: ModelKind
    id: str  # The model that is withdrawn. If it is no longer current, nothing happens.
    time: int
    steward: str = ""
    reason: str = ""


class GoldenColumns(Struct, frozen=True, omit_defaults=True, tag="columns"):
    """Fixes the golden topic's columns under one config, so that a new model leaves them alone."""

    settings: str  # A digest of the settings that say what the columns are.
    columns: tuple[tuple[str, ColumnType], ...]  # For the attributes, in order.


class NewColumns(Struct, frozen=True, tag="new-columns"):
    """Lets the current model decide the golden topic's columns anew."""


class HoldRevision(Struct, frozen=True, omit_defaults=True, tag="hold"):
    """Makes, adjusts, keeps or releases a hold."""

    hold: Hold
    by_person: bool  # A person's last word on a hold outranks all that the service says of it.
    is_withdrawn: bool = False  # The hold is forgotten, so the service may make it again.
    # A person's revision says when it was made and, if they are known, by whom and why.
    time: int = 0
    steward: str = ""
    reason: str = ""


class FuserUse(Struct, frozen=True, tag="fuser"):
    """Says what an id stands for that workers write as a fused record's `model`."""

    id: str
    settings: str  # A digest of the config's settings that affect the result.
    models: dict[ModelKind, str]  # The id of each model that there was.


Event = Publication | Rollback | GoldenColumns | NewColumns | HoldRevision | FuserUse


class ServiceModels:
    """The state that the events of a models topic lead to."""

    def __init__(self) -> None:
        self.history: list[Publication | Rollback] = []  # Only what took effect, oldest first.
        self.golden_columns: dict[str, GoldenColumns] = {}
        self.fusers: dict[str, FuserUse] = {}  # By id.
        # For each kind, the current model is last, after those that a rollback would return to.
        self._stacks: dict[ModelKind, list[Publication]] = {"record": [], "fact": []}
        self._holds: dict[bool, dict[str, HoldRevision]] = {False: {}, True: {}}
        self._predecessors: dict[tuple[str, int], Publication | None] = {}

    def apply(self, event: Event) -> None:
        """Apply the topic's next event."""
        match event:
            case Publication():
                self._publish(event)
            case Rollback() if (current := self.current(event.kind)) and current.id == event.id:
                self._stacks[event.kind].pop()
                self.history.append(event)
            case GoldenColumns():
                self.golden_columns.setdefault(event.settings, event)
            case NewColumns():
                self.golden_columns.clear()
            case HoldRevision(is_withdrawn=True):
                self._holds[event.by_person].pop(event.hold.id, None)
            case HoldRevision():
                self._holds[event.by_person][event.hold.id] = event
            case FuserUse():
                self.fusers[event.id] = event

    def current(self, kind: ModelKind) -> Publication | None:
        """Return the model that the workers use, or None if they have none."""
        return next(reversed(self._stacks[kind]), None)

    def previous(self, kind: ModelKind) -> Publication | None:
        """Return the model that a rollback would make current."""
        return next(reversed(self._stacks[kind][:-1]), None)

    def predecessor(self, model: Publication) -> Publication | None:
        """Return the model that was current when this one was published or proposed."""
        return self._predecessors[model.id, model.time]

    def publications(self, kind: ModelKind) -> Iterator[Publication]:
        """Yield the models and proposals of this kind, newest first."""
        events = reversed(self.history)
        return (event for event in events if isinstance(event, Publication) and event.kind == kind)

    def listing(self) -> list[tuple[Publication, ModelState]]:
        """Return all models and proposals with their states, oldest first."""

        def state_of(model: Publication) -> ModelState:
            if model is self.current(model.kind):
                return "current"
            if any(model is other for other in self._stacks[model.kind]):
                return "replaced"
            return "proposed" if model.is_proposal else "withdrawn"

        return [(e, state_of(e)) for e in self.history if isinstance(e, Publication)]

    def open_proposals(self) -> list[Publication]:
        """Return the proposals that were made since their kind last got a model, newest first."""
        kinds: tuple[ModelKind, ...] = get_args(ModelKind)
        is_proposal = attrgetter("is_proposal")
        return [new for kind in kinds for new in takewhile(is_proposal, self.publications(kind))]

    def fuser_ids(self, model: Publication) -> list[str]:
        """Return the ids that records carry as `model` if they were fused with this one."""
        return [use.id for use in self.fusers.values() if use.models.get(model.kind) == model.id]

    def last_given(self, kind: ModelKind) -> Publication | None:
        """Return the model that the service was last started with."""
        return next((model for model in self.publications(kind) if model.origin == "given"), None)

    def holds(self) -> tuple[Hold, ...]:
        """Return all holds, also the released ones."""
        revisions = *self._holds[False].values(), *self._holds[True].values()
        return merged_holds(revision.hold for revision in revisions)

    def decision_on(self, hold: Hold) -> HoldRevision | None:
        """Return a person's last word on a hold, or None if only the service has spoken."""
        return self._holds[True].get(hold.id)

    def learning_mode(self, chosen: LearningMode | None) -> LearningMode:
        """Return the chosen mode, or else the default: `watch` once someone has given a model."""
        is_given = any(model.origin != "trained" for model in self.publications("record"))
        return chosen or ("watch" if is_given else "auto")

    def _publish(self, model: Publication) -> None:
        given, current = self.last_given(model.kind), self.current(model.kind)
        if model.origin == "given" and given and given.id == model.id:
            return  # Several workers have started with it at once.
        if model.origin == "trained" and model.replaces != (current.id if current else ""):
            model = replace(model, is_proposal=True)
        self.history.append(model)
        self._predecessors[model.id, model.time] = current
        if not model.is_proposal:
            self._stacks[model.kind].append(model)
