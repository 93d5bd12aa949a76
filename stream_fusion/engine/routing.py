"""Names the stages, and says to which table each stage sends each kind of change."""

from stream_fusion.engine.state.forwards import (
    AcceptedChange,
    DeletedRecord,
    Departure,
    Exclusion,
    ExpiredMarker,
    ExpiredValues,
    FactErasure,
    Inheritance,
    KeptOut,
    LogPurge,
    Mention,
    Placement,
    PrimaryKeyChange,
    Redirect,
    Reread,
    StoredWithdrawal,
    Sweep,
    Watch,
    WatchReport,
)
from stream_fusion.fusion.changes import (
    Assignment,
    Erasure,
    FactChange,
    LabelChange,
    Merge,
    OverrideChange,
    RecordChange,
    Truncation,
    Withdrawal,
)

INTAKE, LOCATIONS, ENTITIES = "intake", "locations", "entities"
STAGES = INTAKE, LOCATIONS, ENTITIES  # In the order in which a batch passes them.
TABLES = STAGES[1:]

# From a stage, each kind of change goes to one table.
EDGES: dict[str, dict[type, str]] = {
    INTAKE: {
        **dict.fromkeys((RecordChange, Assignment, Truncation), LOCATIONS),
        **dict.fromkeys((FactChange, LabelChange, OverrideChange, Merge, Erasure), ENTITIES),
        Withdrawal: ENTITIES,
    },
    LOCATIONS: {
        **dict.fromkeys((PrimaryKeyChange, Assignment, Exclusion, Sweep), LOCATIONS),
        **dict.fromkeys((ExpiredMarker, ExpiredValues), LOCATIONS),
        **dict.fromkeys((RecordChange, Departure, WatchReport, DeletedRecord), ENTITIES),
        LogPurge: ENTITIES,
    },
    ENTITIES: {
        **dict.fromkeys((Watch, Exclusion, Redirect, Mention), LOCATIONS),
        **dict.fromkeys((AcceptedChange, Placement, Inheritance, Erasure, FactErasure), ENTITIES),
        StoredWithdrawal: ENTITIES,
        # These serve the changes that overtook the reopening of an erased id.
        **dict.fromkeys((KeptOut, Reread, FactChange, LabelChange, OverrideChange), ENTITIES),
    },
}
BROADCAST = FactErasure, Truncation, Withdrawal  # They go to every partition.
