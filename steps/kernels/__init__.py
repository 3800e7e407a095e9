"""The native operator: its C sources in c/, and how they become a library."""
