# yaml-language-server: $schema=../schemas/recipe.schema.json
# ERNIE 2.0 Base (English) from Baidu's archive. For a copy that you have, as a .tar.gz or unpacked:
#   engine run recipes/ernie-2.0-base-en.yaml --var archive=ERNIE_Base_en_stable-2.0.0.tar.gz
version: 1
name: ernie-2.0-base-en
vars:
  archive: https://ernie.bj.bcebos.com/ERNIE_Base_en_stable-2.0.0.tar.gz
steps:
  - uses: load
    with: {source: "${archive}"}
  # The archive has a task embedding that its config does not mention. It stays off, as in Baidu's own
  # scripts. `with: {set: {use_task_id: true, task_id: 0}}` turns it on, which gives another model.
  - uses: patch_config
  - uses: export
    with: {task: feature-extraction}
  - uses: fuse_transformer
  - uses: attach_tokenizer
  - uses: quantize
  - uses: validate
