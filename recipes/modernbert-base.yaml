# yaml-language-server: $schema=../schemas/recipe.schema.json
# ModernBERT-base in int8. It has no pooling of its own, so the recipe asks for the mean of the tokens.
version: 1
name: modernbert-base
steps:
  - uses: load
    with: {source: "hf:answerdotai/ModernBERT-base"}
  - uses: patch_config
  - uses: export
    with: {task: sentence-embedding, pooling: mean, normalize: false}
  - uses: fuse_transformer
  - uses: attach_tokenizer
  # The early layers magnify rounding on a few texts. Without `exclude` the model is faster, and less exact.
  - uses: quantize
    with: {exclude: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]}
  - uses: validate
