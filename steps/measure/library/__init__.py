"""Runs a checkpoint in the user's own library, in an interpreter of theirs."""
