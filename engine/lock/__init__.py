"""Lock files: what a recipe resolved to and what it built."""
