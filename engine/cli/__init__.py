"""The `engine` command: one module for each verb. Only this package may import `steps`."""
