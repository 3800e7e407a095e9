"""Finds steps, and the code that each is made of."""
