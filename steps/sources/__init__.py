"""From a user's files to a checkpoint, and all that touches Paddle."""
