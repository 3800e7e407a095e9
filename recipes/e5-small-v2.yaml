# yaml-language-server: $schema=../schemas/recipe.schema.json
# Search with e5-small-v2: a model for queries and one for passages, each of which adds its own prompt.
version: 1
name: e5-small-v2
steps:
  - uses: load
    with: {source: "hf:intfloat/e5-small-v2"}
  - uses: export
    with: {task: sentence-embedding}
  - uses: fuse_transformer
  - uses: quantize
  - {id: query_text, uses: attach_tokenizer, with: {prompt: "query: "}}
  - {id: query, uses: validate}
  - {id: passage_text, uses: attach_tokenizer, from: quantize, with: {prompt: "passage: "}}
  - {id: passage, uses: validate}
release:
  query: query
  passage: passage
