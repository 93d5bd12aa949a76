"""Opens what earlier releases stored, with one module for each old format.

The rest of the code imports only the names below, and none of them mentions a particular format.
"""

from collections.abc import Callable
from typing import Any

from stream_fusion.migrations import fact_model_1, index_1, record_model_1, record_model_2
from stream_fusion.migrations.claim_keys import former_claim_keys
from stream_fusion.migrations.entities_table import migrate_entities
from stream_fusion.migrations.locations_table import migrate_locations
from stream_fusion.migrations.progress import end_of_migration
from stream_fusion.migrations.record_model_1 import Arrays
from stream_fusion.migrations.state_1 import (
    producers_to_fence,
    upgrade_data_dir,
    upgrade_tally,
)
from stream_fusion.migrations.state_2 import upgrade_envelope

__all__ = [
    "end_of_migration",
    "former_claim_keys",
    "index_upgrade",
    "migrate_entities",
    "migrate_locations",
    "producers_to_fence",
    "upgrade_data_dir",
    "upgrade_envelope",
    "upgrade_model",
    "upgrade_tally",
]

_ModelUpgrade = Callable[[dict[str, Any], Arrays], tuple[dict[str, Any], Arrays]]
# For each kind of model: the upgrade from format 1 to 2, then from 2 to 3, and so on.
_MODEL_UPGRADES: dict[str, list[_ModelUpgrade]] = {
    "record": [record_model_1.upgrade, record_model_2.upgrade],
    "fact": [fact_model_1.upgrade, lambda *model: model],  # Format 3 only adds optional fields.
}
_INDEX_UPGRADES = [index_1.SCRIPT]  # Likewise.


def upgrade_model(
    kind: str, version: int, content: dict[str, Any], arrays: Arrays
) -> tuple[dict[str, Any], Arrays]:
    """Return the content and arrays of a "record" or "fact" model in the current format."""
    for upgrade in _MODEL_UPGRADES[kind][version - 1 :]:
        content, arrays = upgrade(content, arrays)
    return content, arrays


def index_upgrade(version: int) -> str:
    """Return the SQL script that brings the server's index from this format to the current one."""
    return "".join(_INDEX_UPGRADES[version - 1 :])
