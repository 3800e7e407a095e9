"""How large a recipe may be. Each limit is far above a real recipe, and docs/recipes.md states them."""

MAX_BYTES = 2**20
MAX_DEPTH = 40
MAX_VALUES = 100_000
"""Once aliases are expanded, as `Node.weight` counts them. Variables may double it."""
MAX_MATRIX_VALUES = 1_000_000
"""In all builds of a matrix together."""
MAX_STEPS = 1000
MAX_BUILDS = 1000
MAX_MISTAKES = 200
"""Those of one step or heading that are explained. A file with more is no recipe, and explaining is slow."""
