# yaml-language-server: $schema=../schemas/recipe.schema.json
# Sentence embeddings from strings: all-MiniLM-L6-v2 in int8, with its tokenizer inside.
version: 1
name: minilm
vars:
  length: 256
steps:
  - uses: load
    with: {source: "hf:sentence-transformers/all-MiniLM-L6-v2"}
  - uses: patch_config
  - uses: export
    with: {task: sentence-embedding}
  - uses: fuse_transformer
  - uses: attach_tokenizer
    with: {max_length: "${length}"}
  - uses: quantize
  - uses: validate
