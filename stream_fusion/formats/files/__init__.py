"""Files of facts, overrides, review items and fused records."""
