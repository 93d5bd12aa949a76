"""Read and write files of facts, overrides, review items and fused records."""
