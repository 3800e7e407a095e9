"""The pieces that the back ends are built from."""
