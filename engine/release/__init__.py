"""The release folder. Every byte in it is the same on every build."""
