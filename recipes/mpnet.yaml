# yaml-language-server: $schema=../schemas/recipe.schema.json
# Sentence embeddings from all-mpnet-base-v2, cut at 384 tokens as sentence-transformers does.
version: 1
name: mpnet
steps:
  - uses: load
    with: {source: "hf:sentence-transformers/all-mpnet-base-v2"}
  - uses: patch_config
  - uses: export
    with: {task: sentence-embedding}
  - uses: fuse_transformer
  - uses: attach_tokenizer
    with: {max_length: 384}
  - uses: quantize
  - uses: validate
