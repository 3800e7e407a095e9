"""Searches a BEIR folder with the model, its source and a baseline, and compares what they find."""
