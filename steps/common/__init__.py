"""Holds the one module that plugins were shown before `steps.api`."""
