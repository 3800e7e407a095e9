"""What every library's cases are made of: model-written texts, vocabularies for them, and seeded dice."""

import json
import random
import tempfile
import unicodedata
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

TEXTS = [
    *("The cat sat on the mat.", "Where is the night train?", "it is in Paris", "a dog ran, and the cat sat"),
    *("", " ", "\t\n", "  the cat  sat   on\n\nthe mat \r\n", "hello world café\n", " Hello", "THE END "),
    *("I'M sure it's Sam's; they'll've", "$1,299.50 (incl. tax) 14B", "a_b-c@example.org/?x=1#top"),
    *("ÉTÉ naïve Œuvre Ångström Øre", "cafe\u0301 n\u0303u e\u0323\u0302", "Straße ﬁne ™ ½ m² 5µm Nº"),
    *(
        "İSTANBUL ılık",
        "ΟΔΟΣ σοφός",
        "ЙОГУРТ и ёлка",
        "明天10点，我们见。〇",
        "がんばって ｶﾞｷ",
        "오늘 날씨",
        "क़लम น้ำ",
    ),
    *("great😀 tea🍵 ❤\ufe0f", "25℃ 25°C €50 x≠y a+b", "ＦＵＬＬ？ｗｉｄｅ１２～", "“the” ‘cat’ — sat… ¿no?"),
    *("no\u00a0break wide\u3000space line\u2028end\x85", "\u00a0the cat\u3000", "\x1cthe\x0bcat\x1f"),
    *("nul\0in de\x7fl bad\ufffdbyte", "soft\u00adhyphen zero\u200bwidth \ufeffmark", "a\ue000b c\u0378d"),
    *(
        "the [MASK] sat",
        "the <mask> sat<mask>.",
        "[CLS] a[SEP]b [mask] [PAD]",
        "<s> a </s>b <pad> <unk> [UNK]",
    ),
    *("##at ## ▁the Ġthe", "the NewWord newword xNewWords", "a <ent> b<ent>c <ENT>", "a" * 101 + " cat"),
]
LONG = "where is the cat? it sat on a mat. " * 12
WORDPIECE_SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
BPE_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
COLUMNS = 12
"""Outputs for each token are kept on this many columns, at most."""
_SCRATCH = tempfile.TemporaryDirectory()


class Dice(random.Random):
    def chance(self, share):
        return self.random() < share

    def some(self, share, **choices):
        """Each key with that chance, at one of its values."""
        return {key: self.choice(values) for key, values in choices.items() if self.chance(share)}

    def feed(self, pairs):
        def texts():
            return [*self.sample(TEXTS, 12), " ".join(self.sample(TEXTS, 3)), LONG]

        return {"text": texts(), "text_pair": self.sample(texts(), 14)} if pairs else {"text": texts()}

    def weights(self, name, shape):
        """Small embeddings make a wrong epsilon show, and large weights a wrong activation."""
        numbers = np.random.default_rng(self.getrandbits(32))
        if "norm" in name.lower() and name.endswith("weight"):
            return numbers.uniform(0.6, 1.4, shape).astype("float32")
        return numbers.normal(0, 0.05 if "_embeddings" in name else 0.3, shape).astype("float32")


def scratch(name):
    return Path(_SCRATCH.name) / name


def edit(path, change):
    """Change a saved JSON file, as people and other tools do."""
    if path.exists():
        path.write_text(json.dumps(change(json.loads(path.read_text("utf-8")))), "utf-8")


def wordpiece_file(specials):
    text = " ".join(TEXTS)
    forms = text + text.lower() + unicodedata.normalize("NFD", text.lower())
    letters = sorted(
        {letter for letter in forms if letter.isprintable() and not letter.isspace()} - set("🍵℃见")
    )
    words = [word for word, count in Counter(forms.split()).items() if count > 2 and word.isalpha()]
    tokens = dict.fromkeys([*specials, *letters, *(f"##{letter}" for letter in letters), *words, "##at"])
    scratch("vocab.txt").write_text("".join(f"{token}\n" for token in tokens), "utf-8")
    return str(scratch("vocab.txt"))


def bpe_files():
    """A byte-level vocabulary and its merges."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    merges = [
        "Ġ t",
        "h e",
        "a t",
        "Ġt he",
        "Ġ c",
        "Ġc at",
        "Ġ s",
        "Ġs at",
        "Ġ Ġ",
        "Ã ©",
        "' s",
        "Ċ Ċ",
        "T he",
    ]
    letters = map(chr, [*shown, *range(256, 512 - len(shown))])
    tokens = [*BPE_SPECIALS[:4], *letters, *(merge.replace(" ", "") for merge in merges), "<mask>"]
    scratch("vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    scratch("merges.txt").write_text("".join(f"{line}\n" for line in ["#version: 0.2", *merges]), "utf-8")
    return str(scratch("vocab.json")), str(scratch("merges.txt"))


@cache
def sentencepiece_file(rule):
    import sentencepiece

    # Pieces for runs of one letter would give splits with the same score, which rounding decides between.
    texts = [text for text in TEXTS if not any(part in text for part in ("\0", "🍵", "aaa"))]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts * 2),
        model_prefix=str(scratch(rule)),
        vocab_size=300,
        character_coverage=1.0,
        hard_vocab_limit=False,
        normalization_rule_name=rule,
        num_threads=1,
        minloglevel=2,
    )
    return str(scratch(f"{rule}.model"))


def thinned(array):
    """One row's output, as it is stored."""
    return array[:, :: -(-array.shape[1] // COLUMNS)] if array.ndim == 2 else array
