"""This package fuses extracted facts by stacking, consensus and acceptance. It does no I/O."""
