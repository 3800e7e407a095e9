"""The `patch_config` step."""

from engine import Context, step
from steps.artifacts import Checkpoint
from steps.patch_config.options import PatchConfigOptions


@step(tools=["numpy", "protobuf", "safetensors", "tokenizers"], preload=["steps.patch_config.patch"])
def patch_config(checkpoint: Checkpoint, options: PatchConfigOptions, context: Context) -> Checkpoint:
    """Set or remove config keys, fill in those that are missing, and check all against the weights."""
    from steps.patch_config.patch import patch

    return patch(checkpoint, options, context)
