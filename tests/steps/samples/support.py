from steps.artifacts import EncoderInfo, ModelInfo, TensorSpec, TextInput


def model_info(task="text-classification", pairs=None, width=2, **changes):
    """`pairs` says how a tokenizer is attached; with None, none is."""
    names = ["input_ids", "attention_mask"]
    fields = {
        "step": "export",
        "task": task,
        "inputs": [TensorSpec(name=n, role=n, dtype="int64", shape=["batch", "sequence"]) for n in names],
        "outputs": [TensorSpec(name="logits", role="logits", dtype="float32", shape=["batch", width])],
        "encoder": EncoderInfo(vocab_size=50, max_length=20, pad_id=1),
        "text": None if pairs is None else TextInput(max_length=20, pairs=pairs),
    }
    return ModelInfo(**{**fields, **changes})
