"""What a run did and measured. It goes beside the release, never into it."""
