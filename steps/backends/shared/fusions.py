"""`optimization_options`: the switches of onnxruntime's FusionOptions, as Olive passes them on."""

from typing import Literal

from pydantic import Field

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
    enable_attention: bool = Field(True, examples=[False])
    """Fuse attention."""
    use_multi_head_attention: bool = Field(False, examples=[True])
    """Write three products and MultiHeadAttention in place of Attention."""
    attention_op_type: (
        Literal["Attention", "MultiHeadAttention", "GroupQueryAttention", "PagedAttention"] | None
    ) = Field(None, examples=["MultiHeadAttention"])
    """The attention operator. Encoders take the first two; the others are for `phi`."""
    disable_multi_head_attention_bias: bool = Field(False, examples=[True])
    """Add the query, key and value biases before MultiHeadAttention, not inside it."""
    attention_mask_format: Literal[0, 1, 2, 3] | None = Field(None, examples=[2])
    """What attention is given: 0 lengths, 1 ends and starts, 2 the mask itself, 3 nothing. Encoders default
    to 2, the only one that is right for every mask."""
    enable_embed_layer_norm: bool | None = Field(None, examples=[False])
    """Write EmbedLayerNormalization. On by default, except for `clip` and `qwen3`."""
    enable_layer_norm: bool = Field(True, examples=[False])
    """Fuse LayerNorm where it is spelt out."""
    enable_skip_layer_norm: bool = Field(True, examples=[False])
    """Write SkipLayerNormalization."""
    enable_bias_skip_layer_norm: bool = Field(True, examples=[False])
    """Move the bias before a SkipLayerNormalization into it."""
    enable_gelu: bool = Field(True, examples=[False])
    """Fuse gelu where it is spelt out."""
    enable_bias_gelu: bool = Field(True, examples=[False])
    """Move the bias before a gelu into it."""
    enable_gelu_approximation: bool = Field(False, examples=[True])
    """Replace gelu by its tanh approximation, which changes the outputs slightly."""
    enable_gemm_fast_gelu: bool = Field(False, examples=[True])
    """Write GemmFastGelu, which only AMD GPUs run."""
    enable_rotary_embeddings: bool = Field(True, examples=[False])
    """Fuse rotary position embeddings, in models that have them."""
    enable_qordered_matmul: bool = Field(True, examples=[False])
    """Write QOrderedMatMul, in models that are quantized for it."""
    enable_shape_inference: bool = Field(True, examples=[False])
    """Let onnxruntime's optimizer use symbolic shape inference. Encoders are fused without it."""
    group_norm_channels_last: bool = Field(True, examples=[False])
    """Give GroupNorm its channels last, in models that have it."""
    enable_nhwc_conv: bool | None = Field(None, examples=[False])
    """For `unet`, `vae` and `clip`, on by default: write NhwcConv."""
    enable_group_norm: bool | None = Field(None, examples=[False])
    """For `unet`, `vae` and `clip`, on by default: write GroupNorm."""
    enable_skip_group_norm: bool | None = Field(None, examples=[False])
    """For `unet`, `vae` and `clip`, on by default: write SkipGroupNorm."""
    enable_bias_splitgelu: bool | None = Field(None, examples=[False])
    """For `unet`, `vae` and `clip`, on by default: write BiasSplitGelu."""
    enable_packed_qkv: bool | None = Field(None, examples=[False])
    """For `unet`, `vae` and `clip`, on by default: join self-attention's three weights."""
    enable_packed_kv: bool | None = Field(None, examples=[False])
    """For `unet`, `vae` and `clip`, on by default: join cross-attention's key and value weights."""
    enable_bias_add: bool | None = Field(None, examples=[False])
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
