"""Read and write messages, files and model folders."""
