# yaml-language-server: $schema=../schemas/recipe.schema.json
# SmolLM2-135M in int8, as an embedder. It attends only backwards, so its last token has seen the whole text.
version: 1
name: smollm2
steps:
  - uses: load
    with: {source: "hf:HuggingFaceTB/SmolLM2-135M-Instruct"}
  - uses: patch_config
  - uses: export
    with: {task: sentence-embedding, pooling: lasttoken, normalize: false}
  - uses: fuse_transformer
  - uses: attach_tokenizer
    with: {max_length: 512}
  - uses: quantize
  - uses: validate
