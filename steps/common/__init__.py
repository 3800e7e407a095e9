"""Code that more than one step needs."""
