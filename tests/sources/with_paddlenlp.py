"""Saves a case with PaddleNLP."""

import paddle
import sentencepiece
from paddlenlp import transformers as nlp
from paddlenlp.utils.log import logger

from tests.sources import material

logger.set_level("ERROR")
paddle.set_grad_enabled(False)
HEADS = {
    "Model": ["last_hidden_state", "pooler_output"],
    "ForSequenceClassification": ["logits"],
    "ForTokenClassification": ["logits"],
    "ForQuestionAnswering": ["start_logits", "end_logits"],
    "ForMaskedLM": ["logits"],
    "UIE": ["start_prob", "end_prob"],
}
_FLAG = [True, False]


def _tokenizer(family, dice, settings):
    options = dice.some(0.5, model_max_length=[16, 24, 512]) | dice.some(0.08, truncation_side=["left"])
    if family == "ErnieM":
        pieces = material.sentencepiece_file(dice.choice(["nmt_nfkc", "identity"]))
        model = sentencepiece.SentencePieceProcessor(pieces)
        tokens = [
            "[CLS]",
            "[PAD]",
            "[SEP]",
            "[UNK]",
            *filter(str.isprintable, map(model.id_to_piece, range(3, len(model)))),
            "[MASK]",
        ]
        material.scratch("vocab.txt").write_text("".join(f"{token}\n" for token in tokens), "utf-8")
        cls, files = nlp.ErnieMTokenizer, [str(material.scratch("vocab.txt")), pieces]
        options |= dice.some(0.2, do_lower_case=_FLAG)
    elif family == "Roberta" and dice.chance(0.5):
        cls, files = nlp.RobertaBPETokenizer, material.bpe_files()
        options |= dice.some(0.3, add_prefix_space=_FLAG)
    else:
        cls = getattr(nlp, "RobertaChineseTokenizer" if family == "Roberta" else f"{family}Tokenizer")
        files = [material.wordpiece_file(material.WORDPIECE_SPECIALS)]
        options |= dice.some(0.4, do_lower_case=_FLAG) | dice.some(
            0.15, strip_accents=_FLAG, tokenize_chinese_chars=_FLAG
        )
        options |= dice.some(0.04, do_basic_tokenize=[False], never_split=[["NewWord"]])
    settings["tokenizer"] = [cls.__name__, options]
    tokenizer = cls(*files, **options)
    if dice.chance(0.2):
        settings["added"] = tokenizer.add_tokens(["NewWord"])
    if dice.chance(0.15):
        settings["special"] = tokenizer.add_special_tokens({"additional_special_tokens": ["<ent>"]})
    return tokenizer


def save(folder, dice, settings):
    family = settings["family"] = dice.choice(["Ernie", "Ernie", "ErnieM", "Bert", "Roberta"])
    names = {head: family + head for head in HEADS} | {
        "UIE": family.replace("Ernie", "UIE") + "?" * (family[0] != "E")
    }
    head = settings["head"] = dice.choice([head for head in HEADS if hasattr(nlp, names[head])])
    cls, tokenizer = getattr(nlp, names[head]), _tokenizer(family, dice, settings)
    values = settings["config"] = {
        "vocab_size": len(tokenizer) + dice.choice([0, 5]),
        "hidden_size": 8,
        "num_attention_heads": dice.choice([1, 2, 4]),
        "num_hidden_layers": dice.choice([1, 2]),
        "intermediate_size": 12,
        "max_position_embeddings": dice.choice([34, 50]),
        "type_vocab_size": dice.choice([2, 4]),
        "pad_token_id": tokenizer.pad_token_id,
        **dice.some(0.4, hidden_act=["relu", "silu", "gelu"], layer_norm_eps=[1e-5, 1e-3]),
        **dice.some(0.2, pool_act=["linear", "relu"], tie_word_embeddings=_FLAG),
        **dice.some(0.5 * (family == "Ernie"), use_task_id=[True], task_id=[0, 2]),
        **dice.some(0.7 * ("Classification" in head), num_labels=[1, 3]),
    }
    model = cls(cls.config_class(**values))
    for name, parameter in model.named_parameters():
        parameter.set_value(dice.weights(name, parameter.shape))
    saving = settings["saving"] = dice.some(0.2, safe_serialization=[True], max_shard_size=["8KB"])
    model.save_pretrained(str(folder), **saving)
    tokenizer.save_pretrained(str(folder))
    model, tokenizer = cls.from_pretrained(str(folder)), type(tokenizer).from_pretrained(str(folder))
    model.eval()
    first = {"ErnieM": 2, "Roberta": tokenizer.pad_token_id + 1}.get(family, 0)
    length = min(values["max_position_embeddings"] - first, tokenizer.model_max_length)

    def answer(*texts):
        tokens = tokenizer(
            *([text] for text in texts), truncation=True, max_length=length, return_attention_mask=True
        )
        tokens.pop("token_type_ids" if family == "ErnieM" else "", None)
        result = model(**{name: paddle.to_tensor(value) for name, value in tokens.items()})
        outputs = [output.numpy()[0] for output in (result if isinstance(result, tuple | list) else [result])]
        return dict(zip(HEADS[head], outputs, strict=True)) | {"input_ids": tokens["input_ids"][0]}

    return head in ("ForQuestionAnswering", "UIE") or dice.chance(0.4), answer
