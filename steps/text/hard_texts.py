"""Model-written texts on which tokenizers tend to go wrong. Every new graph is checked on them."""

from steps.text.graph.reserved import ESCAPES
from steps.text.source import SourceTokenizer, vocabulary

_TEXTS = [
    "The night train wasn't late; we'd re-booked seats 14B & 15A for $1,299.50 (incl. tax).",
    "",
    " ",
    "\t\r\n",
    "  two  spaces,   three\n\nand lines\r\n\tend here  ",
    "no\u00a0break thin\u2009space wide\u3000space line\u2028para\u2029next\x85end",
    "I'M SURE it's 'sam's' they'll've ''s 't",
    "ÉTÉ à Besançon, naïve Œuvre, Ångström, smørrebrød",
    "cafe\u0301 n\u0303u A\u030a e\u0323\u0302 o\u0323\u0302\u0301 \u0301x",
    "e\u0302\u0323 a\u0316\u0301\u0301 α\u0345\u0313\u0300 \u212b \u0958 \u0344 가\u11a8 \u0dd9\u0dcf\u0dca",
    "GROẞE Straße, ﬁne ﬂow, ǅ, ™ ½ ² ㎏",
    "İSTANBUL ılık ISI",
    "ΟΔΥΣΣΕΥΣ σοφός Σ ς ά",
    "ЙОГУРТ и ёлка, Їжак",
    "Phở bò ở Đà Nẵng, tiếng Việt",
    "Žluťoučký kůň, źdźbło, țară",
    "明天上午十点，我们在图书馆见。𠮷野家 豈",
    "がんばって、コーヒーをどうぞ。ｶﾞｷﾞ ﾊﾟﾝ",
    "오늘 날씨가 좋네요 \u1112\u1161\u11ab\u1100\u1173\u11af ㅋㅋㅋ",
    "น้ำแข็งทำให้เย็น",
    "हिन्दी में क़लम और ज़मीन, বাংলা, தமிழ்",
    "مَرْحَبًا بالعالم ١٢٣ ﷺ שָׁלוֹם",
    "tea🍵 👩\u200d🔬 👍🏽 🇳🇿 ❤\ufe0f 1\ufe0f\u20e3",
    "ＦＵＬＬ？ｗｉｄｔｈ！１２３～ Ａ\u0301",
    "“quoted” ‘so’ — «et» … a–b ¿qué?",
    "x ≠ y ≤ z ± 3° €5 ₹7 a<b x <3",
    "nul\0in \0's de\x7fl bad\ufffdbyte soft\u00adhyphen zero\u200bwidth \ufeffmark bell\x07 \x1c\x0b",
    "private\ue000use un\u0378assigned \U00040000a\U000dfffd \U000e0041tag \U0010ffff",
    "##ing ## #a ▁word a▁b ▁ Ġthe Ċ <|endoftext|>",
    "[CLS] [SEP]a[MASK] [mask] <s></s> x <mask> y<unk> <UNK> ＜s＞",
    "https://example.org/a_b?c=1&d=%20#top name@example.org",
    "sooooooo!!!!!!! ......... hahahahaha 0000000 -----",
    " ".join(letter * length for letter, length in (("a", 99), ("b", 100), ("c", 101))) + " " + "é" * 101,
    " a".join(["", *ESCAPES, *ESCAPES.values()]),
]
_SAMPLED_TOKENS = 1000


def hard_texts(source: SourceTokenizer, max_length: int) -> list[str]:
    """Those, one that must be cut, and texts made of this tokenizer's own tokens."""
    added = [token["content"] for token in source.spec["added_tokens"]]
    ids = sorted(vocabulary(source.spec).values())
    sampled = source.compiled.decode_tokens(ids[:: len(ids) // _SAMPLED_TOKENS + 1])
    return [
        *_TEXTS,
        "one more word, " * max_length,
        *(f"{word}a{word}  {word.upper()}\t{word} b" for word in added),
        *(" ".join(sampled[start : start + 5]).replace(" ##", "") for start in range(0, len(sampled), 5)),
    ]
