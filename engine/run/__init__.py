"""Plans builds and carries them out."""
