"""The entities table holds each cluster's records, and emits its fused record."""
