"""This package has the commands that train, evaluate and compare models."""
