from steps.text import load_tokenizer, sentencepiece
from tests.tokenizing import write_files

ERNIE_M_PIECES = [
    "▁",
    "▁the",
    "▁你好",
    "你",
    "好",
    "▁12",
    "12",
    "km",
    "km,",
    ",",
    "1",
    "2",
    "k",
    "m",
    "3rd",
    "3",
]


def sentencepiece_file(folder, pieces):
    model = sentencepiece.Model()
    for piece, kind in (("<unk>", 2), ("<s>", 3), ("</s>", 3)):
        model.pieces.add(piece=piece, type=kind)
    for index, piece in enumerate(pieces):
        model.pieces.add(piece=piece, score=-5 - index / 8)
    (folder / "sentencepiece.bpe.model").write_bytes(model.SerializeToString())
    return folder


def ernie_m_files(folder):
    folder = write_files(folder, tokenizer_config={"tokenizer_class": "ErnieMTokenizer"})
    tokens = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *ERNIE_M_PIECES, "[MASK]"]
    (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    return sentencepiece_file(folder, ERNIE_M_PIECES)


def ids_of(folder, text):
    return load_tokenizer(folder).encode([text], max_length=64).ids[0, 1:-1].tolist()
