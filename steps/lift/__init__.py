"""Reads a graph that another tool wrote."""
