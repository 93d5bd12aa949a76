"""This package has the commands, which parse options, call the other packages and print."""
