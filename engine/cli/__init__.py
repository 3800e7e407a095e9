"""The `engine` command: one module for each verb. Those that need models register by entry point."""
