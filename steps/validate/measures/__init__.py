"""Turns recorded answers into numbers."""
