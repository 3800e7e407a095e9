"""Scripts that run in a peer's environment too, so they import nothing of this project."""
