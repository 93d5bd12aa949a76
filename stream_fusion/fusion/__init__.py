"""One entity in, its fused record out: evidence, overrides and explanation. No state."""
