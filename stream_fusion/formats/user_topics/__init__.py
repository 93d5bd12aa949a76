"""Decode users' own topics, which hold flat rows or Debezium's change events."""
