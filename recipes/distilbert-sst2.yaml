# yaml-language-server: $schema=../schemas/recipe.schema.json
# Sentiment: one logit for each label in the manifest.
version: 1
name: distilbert-sst2
steps:
  - uses: load
    with: {source: "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"}
  - uses: patch_config
  - uses: export
    with: {task: text-classification}
  - uses: fuse_transformer
  - uses: attach_tokenizer
  - uses: quantize
  - uses: validate
