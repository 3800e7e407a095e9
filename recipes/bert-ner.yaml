# yaml-language-server: $schema=../schemas/recipe.schema.json
# Named entities: logits for each token, and the tokens and offsets to read them by.
version: 1
name: bert-ner
steps:
  - uses: load
    with: {source: "hf:dslim/bert-base-NER"}
  - uses: patch_config
  - uses: export
    with: {task: token-classification}
  - uses: fuse_transformer
  - uses: attach_tokenizer
    with: {offsets: true}
  - uses: quantize
  - uses: validate
