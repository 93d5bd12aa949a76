"""Tells which attributes need a column of their own in a batch.

An attribute that nothing names is decided by a plain vote. So a batch may keep it among its sparse
cells, where it costs nothing for the rows that lack it.
"""

from stream_fusion.core.config import Config
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.records.constraints import parse_constraints
from stream_fusion.records.model import RecordModel
from stream_fusion.records.names import KnownNames, configured_attributes


def named_attributes(config: Config, model: RecordModel | None = None) -> KnownNames:
    """Return the attributes that the model or the config names."""
    constrained = (
        field.attribute for rule in parse_constraints(config.constraints) for field in rule.fields
    )
    ignored = (name for _, name in Ignored.of(config).source_attributes)
    return KnownNames(
        [*(model.attributes if model else ()), *configured_attributes(config), *constrained],
        ignored,
    )
