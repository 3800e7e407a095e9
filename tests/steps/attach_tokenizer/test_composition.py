"""NFC and NFKC, on a tokenizer whose ids are the normalised text's bytes."""

import unicodedata

import onnx
import pytest

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.text.graph.probing import byte_alphabet
from tests.steps.attach_tokenizer.random_texts import composing_texts
from tests.tokenizing import (
    TOKEN_ROLES,
    assert_same_tokens,
    echo_core,
    echo_model,
    library_tokenizer,
    open_text_model,
    token_input,
    write_files,
)


@pytest.mark.parametrize(("form", "opset"), [("NFC", 11), ("NFKC", 21)])
def test_normal_forms_are_those_of_python_and_of_the_library(tmp_path, form, opset):
    vocab = {char: byte for byte, char in enumerate([*byte_alphabet(), "<pad>"])}
    split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    spec = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": form},
        "pre_tokenizer": split,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }
    files = write_files(tmp_path, tokenizer=spec)
    core = echo_core(list(map(token_input, TOKEN_ROLES)), opset)
    model = run_step(attach_tokenizer, tmp_path, echo_model(tmp_path, files, core=core)).artifact
    onnx.checker.check_model(model.path, full_check=True)
    run = open_text_model(model.path, arena=False)
    texts = composing_texts(1, 3000, ["a"])
    assert_same_tokens(run, library_tokenizer(files / "tokenizer.json"), texts)

    # Python may have an older Unicode than the library.
    known = [text for text in texts if "Cn" not in map(unicodedata.category, text)]
    for text, ids in zip(known, run(known)["fed_input_ids"].tolist(), strict=True):
        assert (
            bytes(index for index in ids if index < 256) == unicodedata.normalize(form, text).encode()[:512]
        )
