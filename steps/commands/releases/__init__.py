"""Tries and compares finished releases, for `engine infer` and `engine diff`."""
