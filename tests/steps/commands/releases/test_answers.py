import shutil
from dataclasses import replace

import numpy as np
import pytest

from engine import link
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.commands.releases.answers import answer, similarities
from steps.commands.releases.model import ReleasedModel
from steps.commands.releases.outputs import compare_outputs
from steps.commands.releases.wording import describe
from steps.samples import Texts
from steps.tasks.parts.reading import Choices, Row
from tests import around
from tests.checkpoints import HF, copied, expected, exported
from tests.sources.material import edit
from tests.tokenizing import hub_tokenizer

CAPITAL = "Zoë  MÜLLER flew to São Paulo."


def released(work, model):
    deliverable = model.deliverable()
    for name, file in deliverable.files.items():
        link(model.folder / file, work / "release" / name.replace("{stem}", "model"))
    for name, text in deliverable.texts.items():
        (work / "release" / name.replace("{stem}", "model")).write_text(text, encoding="utf-8")
    return ReleasedModel(work / "release", "model", {"step": "last", **deliverable.manifest})


def model_of(folder, task, labels=None, **more):
    """A release with no graph, to read made-up outputs by."""
    entry = {
        "step": "",
        "task": task,
        "labels": labels,
        "precision": "fp32",
        "encoder": {},
        "tokenizer": None,
    }
    return ReleasedModel(folder, "model", entry | {"signature": {"inputs": [], "outputs": []}} | more)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


@pytest.mark.parametrize("inside", [True, False])
def test_labels_and_scores_are_those_of_transformers(tmp_path, inside):
    model, stored = exported(tmp_path, HF["distilbert-sequence"]), expected(HF["distilbert-sequence"])
    model = released(
        tmp_path, run_step(attach_tokenizer, tmp_path, model, pairs=True).artifact if inside else model
    )
    answers = [answer(model, row) for row in model.rows(list(stored["text"]), list(stored["text_pair"]))]
    for found, logits in zip(answers, stored["logits"], strict=True):
        assert found["labels"][0]["label"] == model.info.labels[logits.argmax()]
        assert found["labels"][0]["logit"] == pytest.approx(logits.max(), abs=2e-5)
        np.testing.assert_allclose(
            [x["score"] for x in found["labels"]], sorted(softmax(logits))[::-1], atol=1e-5
        )
    assert answers[0]["labels"][0]["label"] in list(describe(model, answers))[1]


@pytest.mark.parametrize(
    ("problem", "activation", "advice"),
    [
        ("multi_label_classification", lambda logits: 1 / (1 + np.exp(-logits)), "sigmoid"),
        ("regression", lambda logits: logits, "predicted values"),
    ],
    ids=["multi-label", "regression"],
)
def test_scores_follow_the_problem_type(tmp_path, problem, activation, advice):
    source = HF["distilbert-sequence"]
    core, stored = exported(tmp_path, source, {"problem_type": problem}), expected(source)
    model = released(tmp_path, core)
    rows = model.rows(list(stored["text"]), list(stored["text_pair"]))
    for row, logits in zip(rows, stored["logits"], strict=True):
        scores = {found["label"]: found["score"] for found in answer(model, row)["labels"]}
        assert scores == pytest.approx(
            dict(zip(model.info.labels, activation(logits), strict=True)), abs=2e-5
        )
    assert advice in core.deliverable().card


def classify(logits, problem):
    model = model_of(None, "text-classification", problem_type=problem)
    return list(describe(model, [answer(model, Row("text", None, {"logits": np.array(logits)}, None))]))[1:]


@pytest.mark.parametrize(
    ("logits", "problem", "lines"),
    [
        ([-11.0], None, ["score -11.000"]),
        ([3.5], "regression", ["score 3.500"]),
        ([0.0], "multi_label_classification", ["0.500  LABEL_0"]),
        ([-2.0, 7.0], "regression", ["-2.000  LABEL_0", "7.000  LABEL_1"]),
        ([0.0] * 8, None, [*(f"0.125  LABEL_{n}" for n in range(5)), "(3 more in --json)"]),
        (
            [-1000.0, *[1000.0] * 6],
            "multi_label_classification",
            [*(f"1.000  LABEL_{n}" for n in range(1, 7)), "(1 more in --json)"],
        ),
    ],
)
def test_what_is_shown_of_a_classifiers_logits(logits, problem, lines):
    assert [line.strip() for line in classify(logits, problem)] == lines


def test_padding_is_never_shown_or_compared(tmp_path):
    core = exported(tmp_path, HF["distilbert-model"])
    outside = released(tmp_path / "outside", core)
    inside = released(tmp_path / "inside", run_step(attach_tokenizer, tmp_path, core).artifact)
    compared = compare_outputs(outside, inside, Texts(["a", "a much longer text than that"], None))
    assert compared["other_shape"] == []
    assert compared["measured"]["last_hidden_state"]["max_difference"] < 1e-5


@pytest.fixture
def reader(tmp_path):
    """A model of the task, with a real vocabulary, and the row for which it would give `outputs`."""
    (tmp_path / "model.tokenizer").symlink_to(hub_tokenizer("sentence-transformers/all-MiniLM-L6-v2"))

    def read(task, text, pair=None, labels=None, choices=None, **outputs):
        model = replace(model_of(tmp_path, task, labels), choices=choices or Choices())
        ids = model.tokenizer.encode([text], pair and [pair], max_length=24).ids[0]
        tokens = [model.tokenizer.compiled.id_to_token(int(id)) for id in ids]
        tensors = {
            role: np.array([value(token) for token in tokens], float) for role, value in outputs.items()
        }
        return answer(model, Row(text, pair, tensors, ids))

    return read


def test_entities_are_whole_words_as_they_were_typed(reader):
    labels = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    tags = {"[CLS]": 1, "zoe": 1, "muller": 2, "sao": 3, "paulo": 4, "reykjavik": 3, "oslo": 3}
    text = "Zoë  MÜLLER saw São Paulo Oslo and Reykjavíkness."
    found = reader(
        "token-classification", text, labels=labels, logits=lambda token: 9 * np.eye(5)[tags.get(token, 0)]
    )
    assert [(entity["text"], entity["label"]) for entity in found["entities"]] == [
        ("Zoë  MÜLLER", "PER"), ("São Paulo", "LOC"), ("Oslo", "LOC"), ("Reykjavíkness", "LOC"),
    ]  # fmt: skip
    assert all(text[entity["start"] : entity["end"]] == entity["text"] for entity in found["entities"])
    assert not found["truncated"]


def test_an_answer_comes_from_the_context_even_when_that_is_cut(reader):
    found = reader(
        "question-answering",
        "Who went to Rome?",
        f"{CAPITAL} {'It rained. ' * 20}",
        start_logits=lambda token: {"who": 30, "sao": 20}.get(token, 0),
        end_logits=lambda token: {"rome": 30, "paulo": 20, "zoe": 21}.get(token, 0),
    )
    assert (found["answer"]["text"], found["answer"]["start"]) == ("São Paulo", CAPITAL.index("São"))
    assert found["truncated"]


@pytest.mark.parametrize(
    ("first", "allowed", "wanted"), [(21, True, None), (19, True, "Paulo"), (21, False, "Paulo")]
)
def test_no_answer_is_given_where_the_first_token_wins_and_that_is_allowed(reader, first, allowed, wanted):
    logits = dict.fromkeys(
        ("start_logits", "end_logits"), lambda token: {"[CLS]": first, "paulo": 20}.get(token, 0)
    )
    found = reader("question-answering", "Who?", CAPITAL, choices=Choices(allow_no_answer=allowed), **logits)
    assert (found["answer"] and found["answer"]["text"]) == wanted


def test_extraction_gives_every_span_above_one_half(reader):
    found = reader(
        "information-extraction",
        "names",
        CAPITAL,
        start_prob=lambda token: {"zoe": 0.9, "flew": 0.4, "sao": 0.8}.get(token, 0),
        end_prob=lambda token: {"muller": 1, "flew": 0.9, "paulo": 0.75}.get(token, 0),
    )
    assert [(span["text"], round(span["score"], 3)) for span in found["spans"]] == [
        ("Zoë  MÜLLER", 0.9),
        ("São Paulo", 0.6),
    ]


def test_a_mask_gets_its_likeliest_tokens(reader):
    paris = 3000  # In BERT's uncased vocabulary.
    found = reader(
        "fill-mask",
        "I saw [MASK].",
        logits=lambda token: (np.arange(4000) == paris) * 9.0 * (token == "[MASK]"),
    )
    assert [guesses[0]["token"] for guesses in found["masks"]] == ["paris"]


def test_a_model_without_its_tokenizer_cuts_texts_where_attach_tokenizer_would(tmp_path):
    source = copied(HF["sentence-dense"], tmp_path)
    (source / "sentence_bert_config.json").write_text('{"max_seq_length": 6}')
    core = exported(tmp_path, source)
    inside = released(tmp_path / "inside", run_step(attach_tokenizer, tmp_path, core).artifact)
    compared = compare_outputs(released(tmp_path / "outside", core), inside, Texts([CAPITAL * 2], None))
    assert compared["measured"]["embedding"]["max_difference"] < 1e-5


def test_similarities_are_cosines():
    found = similarities([{"embedding": [3.0, 4.0]}, {"embedding": [4.0, 3.0]}])
    np.testing.assert_allclose(found, [[1, 24 / 25], [24 / 25, 1]])


@pytest.mark.parametrize("is_default", [False, True], ids=["given", "already in the texts"])
def test_a_model_without_its_tokenizer_inside_does_not_pool_the_prompt(tmp_path, is_default):
    source = shutil.copytree(around.AROUND / "unpooled-prompt", tmp_path / "source")
    default = {"default_prompt_name": "query" if is_default else None}
    edit(source / "config_sentence_transformers.json", lambda config: config | default)
    core = exported(tmp_path, source, **{"prompt_by_caller": True} if is_default else {})
    written, given = ("the fox: ", "") if is_default else ("", "the fox: ")
    oracle = around.stored("unpooled-prompt")
    found = released(tmp_path, core).run_texts([written + text for text in oracle["text"]], None, given)
    around.assert_matches(found["embedding"], oracle["query"])
