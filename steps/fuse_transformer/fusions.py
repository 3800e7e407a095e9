"""`optimization_options`: the switches of onnxruntime's FusionOptions, as Olive passes them on."""

from typing import Literal

from engine import Options

DIFFUSION_SWITCHES = (
    "enable_nhwc_conv",
    "enable_group_norm",
    "enable_skip_group_norm",
    "enable_bias_splitgelu",
    "enable_packed_qkv",
    "enable_packed_kv",
    "enable_bias_add",
)


class Fusions(Options):
    enable_attention: bool = True
    """Fuse attention."""
    use_multi_head_attention: bool = False
    """Write three products and MultiHeadAttention in place of Attention."""
    attention_op_type: (
        Literal["Attention", "MultiHeadAttention", "GroupQueryAttention", "PagedAttention"] | None
    ) = None
    """The attention operator. Encoders take the first two; the others are for `phi`."""
    disable_multi_head_attention_bias: bool = False
    """Add the query, key and value biases before MultiHeadAttention, not inside it."""
    attention_mask_format: Literal[0, 1, 2, 3] | None = None
    """What attention is given: 0 lengths, 1 ends and starts, 2 the mask itself, 3 nothing. Encoders default
    to 2, the only one that is right for every mask."""
    enable_embed_layer_norm: bool | None = None
    """Write EmbedLayerNormalization. On by default, except for `clip` and `qwen3`."""
    enable_layer_norm: bool = True
    """Fuse LayerNorm where it is spelt out."""
    enable_skip_layer_norm: bool = True
    """Write SkipLayerNormalization."""
    enable_bias_skip_layer_norm: bool = True
    """Move the bias before a SkipLayerNormalization into it."""
    enable_gelu: bool = True
    """Fuse gelu where it is spelt out."""
    enable_bias_gelu: bool = True
    """Move the bias before a gelu into it."""
    enable_gelu_approximation: bool = False
    """Replace gelu by its tanh approximation, which changes the outputs slightly."""
    enable_gemm_fast_gelu: bool = False
    """Write GemmFastGelu, which only AMD GPUs run."""
    enable_rotary_embeddings: bool = True
    """Fuse rotary position embeddings, in models that have them."""
    enable_qordered_matmul: bool = True
    """Write QOrderedMatMul, in models that are quantized for it."""
    enable_shape_inference: bool = True
    """Let onnxruntime's optimizer use symbolic shape inference. Encoders are fused without it."""
    group_norm_channels_last: bool = True
    """Give GroupNorm its channels last, in models that have it."""
    enable_nhwc_conv: bool | None = None
    """For `unet`, `vae` and `clip`, on by default: write NhwcConv."""
    enable_group_norm: bool | None = None
    """For `unet`, `vae` and `clip`, on by default: write GroupNorm."""
    enable_skip_group_norm: bool | None = None
    """For `unet`, `vae` and `clip`, on by default: write SkipGroupNorm."""
    enable_bias_splitgelu: bool | None = None
    """For `unet`, `vae` and `clip`, on by default: write BiasSplitGelu."""
    enable_packed_qkv: bool | None = None
    """For `unet`, `vae` and `clip`, on by default: join self-attention's three weights."""
    enable_packed_kv: bool | None = None
    """For `unet`, `vae` and `clip`, on by default: join cross-attention's key and value weights."""
    enable_bias_add: bool | None = None
    """For `unet`, `vae` and `clip`, on by default: write BiasAdd."""

    @property
    def multi_head_attention(self) -> bool:
        return self.use_multi_head_attention or self.attention_op_type == "MultiHeadAttention"

    @property
    def needs_onnxruntime(self) -> str | None:
        """A switch whose setting only onnxruntime's own optimizer carries out."""
        settings = {
            "enable_attention": not self.enable_attention,
            "enable_layer_norm": not self.enable_layer_norm,
            "enable_gelu": not self.enable_gelu,
            "enable_gemm_fast_gelu": self.enable_gemm_fast_gelu,
            "attention_mask_format": self.attention_mask_format not in (None, 2),
        }
        return next((name for name, is_set in settings.items() if is_set), None)
