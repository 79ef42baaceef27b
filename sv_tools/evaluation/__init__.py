"""Protocols, metrics, intervals, plots and the report."""
