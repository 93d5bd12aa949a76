"""Find the dead letters that mention an entity, so that they can be erased with it."""
