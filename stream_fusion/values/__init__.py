"""This package parses values, so that different spellings of one value can be matched."""
