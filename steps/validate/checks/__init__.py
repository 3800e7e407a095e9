"""Holds measurements against their limits, and writes the findings."""
