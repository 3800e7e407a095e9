"""What a step is made of. Steps import these names from `engine`."""
