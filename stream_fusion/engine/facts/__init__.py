"""This package buffers facts in the entities table, and reruns the consensus over them."""
