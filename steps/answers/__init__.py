"""From a model's outputs to its answers, for `infer` and for the Python file that a release carries.

That file is made of the source of `model.py` and of the task's `decode`, with all that they use. So whatever
they reach may need nothing but NumPy and onnxruntime, and must be imported by its own name.
"""
