"""See `store`."""
