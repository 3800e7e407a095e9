# yaml-language-server: $schema=../schemas/recipe.schema.json
# T5-small's encoder in int8. It has no pooling of its own, so the recipe asks for the mean of the tokens.
version: 1
name: t5-small
steps:
  - uses: load
    with: {source: "hf:google-t5/t5-small"}
  - uses: patch_config
  - uses: export
    with: {task: sentence-embedding, pooling: mean, normalize: false}
  - uses: fuse_transformer
  - uses: attach_tokenizer
  - uses: quantize
  - uses: validate
