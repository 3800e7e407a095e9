# yaml-language-server: $schema=../schemas/recipe.schema.json
# Multilingual token vectors, with the SentencePiece tokenizer inside the model.
version: 1
name: xlm-roberta-base
steps:
  - uses: load
    with: {source: "hf:FacebookAI/xlm-roberta-base"}
  - uses: patch_config
  - uses: export
    with: {task: feature-extraction}
  - uses: fuse_transformer
  - uses: attach_tokenizer
  - uses: quantize
  - uses: validate
