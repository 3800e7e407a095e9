"""What each task means."""
