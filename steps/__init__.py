"""The built-in steps: one module or package each, named as recipes name it.

The engine imports these to check recipes, so each imports model libraries inside its function only.
"""

import os

# Both libraries read their switch once, when they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
