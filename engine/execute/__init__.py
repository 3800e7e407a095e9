"""Runs one step in a process of its own, here or on a cluster."""
