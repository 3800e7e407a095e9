# yaml-language-server: $schema=../schemas/recipe.schema.json
# Fills in <mask>: logits over the vocabulary for each token.
version: 1
name: roberta-base
steps:
  - uses: load
    with: {source: "hf:FacebookAI/roberta-base"}
  - uses: patch_config
  - uses: export
    with: {task: fill-mask}
  - uses: fuse_transformer
  - uses: attach_tokenizer
  - uses: quantize
  - uses: validate
