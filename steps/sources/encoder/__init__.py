"""From a checkpoint to its description, for one task."""
