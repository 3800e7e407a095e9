"""Where a model's files come from: a folder, a file, an archive, an https address or the hub."""
