"""Timings and measurements. See docs/speed.md."""
