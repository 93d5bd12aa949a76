"""The reports and tables that commands print."""
