"""Finding the dead letters that mention an entity, for its erasure."""
