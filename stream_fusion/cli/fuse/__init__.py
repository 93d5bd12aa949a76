"""This package has the commands that fuse files, and that generate files to try them on."""
