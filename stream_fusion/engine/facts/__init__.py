"""The buffered facts of the entities table, and the reruns of the consensus over them."""
