"""This package fuses one entity into its fused record, with evidence. It keeps no state."""
