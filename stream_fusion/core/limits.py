"""Past any of these, a message becomes a dead letter. docs/delivery.md lists them for users."""

MESSAGE_BYTES = 1024 * 1024
ITEMS = 25_000  # Of an array: more than fit a message, if they are usable.
RECORD_BYTES = 256 * 1024
FUSED_BYTES = 1_000_000  # Fits a topic and a consumer with Kafka's default settings.
STORED_BYTES = 1_000_000  # One table value, and so one changelog message.
NAME_LENGTH = 512  # Ids, and the names of sources, attributes, extractors and documents.
FACT_TEXT_LENGTH = 4096
NESTING = 16
ATTRIBUTES = 500
RECORDS_PER_CLUSTER = 50_000
NAMED_RECORDS = 1000  # By an override or an erasure.
NAMED_RECORDS_BYTES = 200_000
DELETED_RECORDS = 1000  # That an entity lists, so that its erasure can reach them.
MERGES_IN_A_CHAIN = 32  # Between a merged id and the entity that shows its facts.
FACTS_PER_SUBJECT = 10_000
EXTRACTORS = 250
FUTURE_HOURS = 24
