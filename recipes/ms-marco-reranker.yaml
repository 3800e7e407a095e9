# yaml-language-server: $schema=../schemas/recipe.schema.json
# Reranking: one score for a query in `text` and a passage in `text_pair`.
version: 1
name: ms-marco-reranker
steps:
  - uses: load
    with: {source: "hf:cross-encoder/ms-marco-MiniLM-L6-v2"}
  - uses: patch_config
  - uses: export
    with: {task: text-classification}
  - uses: fuse_transformer
  - uses: attach_tokenizer
    with: {pairs: true}
  - uses: quantize
  - uses: validate
