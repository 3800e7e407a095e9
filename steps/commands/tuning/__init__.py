"""The parts of `engine tune`."""
