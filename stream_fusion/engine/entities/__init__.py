"""The entities table, which holds each cluster's records and emits its fused record."""
