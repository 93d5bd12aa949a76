"""Turns conflicting records and extracted facts into one trusted record per entity.

The names here are the library. Each is imported on first use, so that commands start fast.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_fusion.core.errors import FusionError
    from stream_fusion.facts.claims import Verdict
    from stream_fusion.facts.fuser import FactModel
    from stream_fusion.fusion.fused import Evidence, FusedRecord
    from stream_fusion.library.fusing import Fuser, fuse, fuse_facts, load_fact_model, load_model
    from stream_fusion.library.training import save_model, train, train_facts
    from stream_fusion.records.model import RecordModel

__all__ = [
    "Evidence",
    "FactModel",
    "FusedRecord",
    "Fuser",
    "FusionError",
    "RecordModel",
    "Verdict",
    "fuse",
    "fuse_facts",
    "load_fact_model",
    "load_model",
    "save_model",
    "train",
    "train_facts",
]

_HOMES = {
    "Evidence": "fusion.fused",
    "FactModel": "facts.fuser",
    "FusedRecord": "fusion.fused",
    "Fuser": "library.fusing",
    "FusionError": "core.errors",
    "RecordModel": "records.model",
    "Verdict": "facts.claims",
    "fuse": "library.fusing",
    "fuse_facts": "library.fusing",
    "load_fact_model": "library.fusing",
    "load_model": "library.fusing",
    "save_model": "library.training",
    "train": "library.training",
    "train_facts": "library.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
