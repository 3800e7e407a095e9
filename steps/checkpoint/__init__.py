"""The one form that every checkpoint format is read into, and what a family is made of.

A checkpoint (`store`) holds a config in its own key names and tensors under one naming (`tensors`).
`resolve` checks the two against each other, and has the family describe the blocks.
"""
