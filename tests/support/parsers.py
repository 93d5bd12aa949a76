"""The parser for each input topic's items."""

from stream_fusion.formats.messages.input_items import (
    parse_fact,
    parse_identity,
    parse_override,
    parse_record,
)

PARSERS = {
    "records": parse_record,
    "facts": parse_fact,
    "overrides": parse_override,
    "clusters": parse_identity,
}
