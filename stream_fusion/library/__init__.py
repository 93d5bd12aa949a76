"""Train and fuse from Python. `stream_fusion` exports the public names."""
