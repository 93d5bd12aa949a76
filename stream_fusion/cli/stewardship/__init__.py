"""This package has the commands with which stewards inspect, correct and erase entities."""
