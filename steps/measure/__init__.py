"""Runs and compares models."""
