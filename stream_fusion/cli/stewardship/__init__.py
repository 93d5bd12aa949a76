"""Commands with which stewards inspect, correct and erase entities."""
