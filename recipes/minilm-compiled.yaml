# yaml-language-server: $schema=../schemas/recipe.schema.json
# all-MiniLM-L6-v2 from strings, twice: compiled for Linux, and as a model for any onnxruntime.
version: 1
name: minilm-compiled
steps:
  - uses: load
    with: {source: "hf:sentence-transformers/all-MiniLM-L6-v2"}
  - uses: patch_config
  - uses: export
    with: {task: sentence-embedding}
  - uses: fuse_transformer
  - uses: attach_tokenizer
  - uses: quantize
  - uses: compile
    with: {targets: [linux-x86_64, linux-aarch64]}
  - {id: fast, uses: validate}
  - {id: portable, uses: validate, from: quantize}
release:
  model: fast
  portable: portable
