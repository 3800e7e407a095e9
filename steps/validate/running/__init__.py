"""Runs the source and the models. Nothing here knows a limit, so moving one runs nothing."""
