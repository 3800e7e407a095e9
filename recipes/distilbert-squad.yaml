# yaml-language-server: $schema=../schemas/recipe.schema.json
# Question answering: `text` is the question and `text_pair` the passage.
version: 1
name: distilbert-squad
steps:
  - uses: load
    with: {source: "hf:distilbert/distilbert-base-cased-distilled-squad"}
  - uses: patch_config
  - uses: export
    with: {task: question-answering}
  - uses: fuse_transformer
  - uses: attach_tokenizer
    with: {pairs: true, offsets: true}
  - uses: quantize
  - uses: validate
