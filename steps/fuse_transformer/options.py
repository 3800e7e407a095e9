"""The step's options. All but the first two are from Olive's OrtTransformersOptimization."""

from collections.abc import Iterator
from typing import Literal, Self, get_args

from pydantic import Field, NonNegativeInt, model_validator

from engine import Options
from steps.artifacts import Layout
from steps.backends.shared.fusions import DIFFUSION_SWITCHES, Fusions

EncoderType = Literal[
    "bert", "bert_tf", "bert_keras", "ernie", "ernie_m", "roberta", "xlm-roberta", "camembert", "distilbert",
    "mpnet", "electra", "albert",
]  # fmt: skip
OtherType = Literal[
    "bart", "clip", "conformer", "gpt2", "gpt2_tf", "gpt_neox", "mmdit", "phi", "qwen3", "sam2", "swin", "t5",
    "tnlr", "unet", "vae", "vit",
]  # fmt: skip
OTHER_TYPES: tuple[str, ...] = get_args(OtherType)
Requirement = Literal["all", "any", "none"]


class FuseOptions(Options):
    layout: Layout | None = Field(None, examples=["standard"])
    """`packed` does no work on padding, and is the fastest on a CPU. `standard` is onnxruntime's fused
    operators, and the default with `use_gpu` or `optimization_options`."""
    require: Requirement | None = Field(None, examples=["any"])
    """How many of the layers found must be fused. The default is `all`, unless `only_onnxruntime` or
    `enable_attention: false` turns the fusing of attention off."""
    model_type: Literal[EncoderType, OtherType] | None = Field(None, examples=["ernie"])
    """BERT-style encoders are all recognised alike; other types go to onnxruntime's own optimizer. By
    default a checkpoint's model is fused from its description, and another goes by its config's type."""
    num_heads: NonNegativeInt = Field(0, examples=[12])
    """Checked against the graph. 0 infers it."""
    hidden_size: NonNegativeInt = Field(0, examples=[768])
    """Checked against the graph. 0 infers it."""
    num_key_value_heads: NonNegativeInt = Field(0, examples=[12])
    """Checked against the graph. 0 infers it."""
    optimization_options: Fusions | None = Field(None, examples=[{"use_multi_head_attention": True}])
    """Turns onnxruntime's fused operators on and off."""
    opt_level: Literal[0, 1, 2, 99] | None = Field(None, examples=[1])
    """Also save onnxruntime's load-time optimisations into the file: 0 none, 1 basic, 2 extended, 99 all. The
    default is 0 for encoders, and onnxruntime's own for other types."""
    only_onnxruntime: bool = Field(False, examples=[True])
    """Apply `opt_level` and nothing else."""
    use_gpu: bool = Field(False, examples=[True])
    """Build for a GPU. The build itself needs none."""
    float16: bool = Field(False, examples=[True])
    """Convert to float16, but for the nodes that would overflow."""
    keep_io_types: bool = Field(True, examples=[False])
    """With `float16`, leave the inputs and outputs in float32."""
    force_fp32_ops: list[str] | None = Field(None, examples=[["Softmax"]])
    """With `float16`, the operators to leave in float32."""
    force_fp32_nodes: list[str] | None = Field(None, examples=[["layer.11/ffn_out/MatMul"]])
    """With `float16`, the nodes of the fused graph to leave in float32."""
    force_fp16_inputs: dict[str, list[NonNegativeInt]] | None = Field(None, examples=[{}])
    """Must be unset: every input that may be float16 is converted, unless it would overflow."""
    use_gqa: bool = Field(False, examples=[False])
    """Must be false: GroupQueryAttention serves decoders with a key-value cache."""
    input_int32: bool = Field(False, examples=[True])
    """Take int32 inputs in place of int64."""
    save_as_external_data: bool = Field(False, examples=[True])
    """Keep the weights in a file beside the graph, here and in later steps. Models over 2 GB always do."""
    size_threshold: NonNegativeInt = Field(1024, examples=[4096])
    """With external data, tensors of fewer bytes stay in the graph's file."""
    all_tensors_to_one_file: bool = Field(True, examples=[True])
    """Must be true: a model has one data file."""
    external_data_name: str | None = Field(None, examples=[None])
    """Must be unset: the data file is named by its content, so that a release's models cannot clash."""
    convert_attribute: bool = Field(False, examples=[True])
    """With `save_as_external_data`, move Constant nodes' tensors too. They always are, as initializers."""

    @property
    def fusions(self) -> Fusions:
        return self.optimization_options or Fusions()

    @property
    def chosen_layout(self) -> Layout:
        return self.layout or ("standard" if self.use_gpu or self.optimization_options else "packed")

    @property
    def requirement(self) -> Requirement:
        fuses_attention = self.fusions.enable_attention and not self.only_onnxruntime
        return self.require or ("all" if fuses_attention else "none")

    @model_validator(mode="after")
    def _refuse_what_cannot_apply(self) -> Self:
        if reasons := [*_route_conflicts(self), *_fusion_conflicts(self), *_storage_conflicts(self)]:
            raise ValueError("; also, ".join(reasons))
        return self


def _route_conflicts(options: FuseOptions) -> Iterator[str]:
    if options.layout == "packed" and options.optimization_options:
        yield "optimization_options are for the standard layout: remove them, or layout: packed"
    if options.layout == "packed" and options.model_type in OTHER_TYPES:
        yield f"the packed layout is for BERT-style encoders, not {options.model_type}: remove layout"
    if options.only_onnxruntime and (options.layout or options.optimization_options):
        yield "only_onnxruntime applies opt_level alone: remove layout and optimization_options"
    if options.only_onnxruntime and not options.opt_level:
        yield "only_onnxruntime would do nothing: set opt_level to 1, 2 or 99"
    if options.use_gpu and (options.opt_level or 0) > 1:
        yield "opt_level 2 and 99 save operators chosen for a CPU: with use_gpu, set 0 or 1"
    if options.num_key_value_heads and options.model_type in OTHER_TYPES:
        yield "num_key_value_heads is read only by use_gqa, which is not supported: remove it"
    if options.use_gqa:
        yield "use_gqa is for decoders with a key-value cache, which are not rewritten here: remove it"


def _fusion_conflicts(options: FuseOptions) -> Iterator[str]:
    fusions = options.fusions
    for name in DIFFUSION_SWITCHES:
        if getattr(fusions, name) and options.model_type not in ("unet", "vae", "clip"):
            yield f"{name} applies only where model_type is unet, vae or clip"
    if fusions.attention_op_type in ("GroupQueryAttention", "PagedAttention") and options.model_type != "phi":
        yield f"attention_op_type: {fusions.attention_op_type} applies only where model_type is phi"
    if fusions.use_multi_head_attention and fusions.attention_op_type not in (None, "MultiHeadAttention"):
        yield "use_multi_head_attention contradicts attention_op_type: remove one"
    if fusions.disable_multi_head_attention_bias and not fusions.multi_head_attention:
        yield "disable_multi_head_attention_bias has no effect without use_multi_head_attention"
    if not fusions.enable_attention and options.require in ("all", "any"):
        yield "enable_attention: false fuses no layer: remove require"
    if fusions.enable_gemm_fast_gelu and not options.use_gpu:
        yield "enable_gemm_fast_gelu writes an operator that no CPU runs: set use_gpu: true, or remove it"


def _storage_conflicts(options: FuseOptions) -> Iterator[str]:
    for name in ("force_fp32_ops", "force_fp32_nodes"):
        if getattr(options, name) and not options.float16:
            yield f"{name} has no effect without float16: true"
    if options.force_fp16_inputs:
        yield "force_fp16_inputs has nothing to force: every input that can be float16 is converted"
    if not options.keep_io_types and not options.float16:
        yield "keep_io_types: false has no effect without float16: true"
    if options.convert_attribute and not options.save_as_external_data:
        yield "convert_attribute has no effect without save_as_external_data: true"
    if not options.all_tensors_to_one_file:
        yield "all_tensors_to_one_file cannot be false: a model has one data file"
    if options.external_data_name is not None:
        yield "external_data_name cannot be set: the data file is named by its content, so that none clash"
