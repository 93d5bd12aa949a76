"""Generate sample data for the demo, the example models and benchmarks."""
