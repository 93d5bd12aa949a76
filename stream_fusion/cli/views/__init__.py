"""This package lays out the reports and tables that commands print."""
