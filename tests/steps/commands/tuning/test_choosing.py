"""What is tried, and what wins. Nothing is built or timed here."""

import numpy as np
import pytest

from engine.commands import Draft, UsageError
from steps.commands.tuning.candidates import Freedom, candidates_for
from steps.commands.tuning.choice import Entrant, best, front
from steps.commands.tuning.timing import ROUNDS, Rounds, Timing

START = "steps:\n- {uses: load, with: {source: 'hf:a/b'}}\n- uses: export\n- uses: fuse_transformer\n"
PLAIN = "- uses: validate\n"


@pytest.fixture
def found(project, monkeypatch):
    def find(rest, *, compiler=True, for_size=False, portable=False, **cuts):
        monkeypatch.setattr("steps.commands.tuning.candidates.has_compiler", lambda: compiler)
        monkeypatch.setattr("steps.commands.tuning.candidates.this_machine", lambda: "linux-aarch64")
        drafts = Draft.read(project.write("r.yaml", START + rest), {})
        candidates, notes = candidates_for(drafts, Freedom(for_size, portable, cuts))
        return {each.name: each for each in candidates}, " ".join(notes)

    return find


def first_tried(candidates):
    return {name: list(each.draft.build.tasks)[3:] for name, each in candidates.items() if not each.rescues}


def test_the_steps_that_a_recipe_lacks_are_added_before_it_is_fitted_and_checked(found):
    candidates, _ = found("- {uses: target_runtime, with: {onnxruntime: '1.17'}}\n" + PLAIN)
    assert first_tried(candidates) == {
        "fp32": ["target_runtime", "validate"],
        "int8": ["quantize", "target_runtime", "validate"],
        "int8 compiled": ["quantize", "compile", "target_runtime", "validate"],
    }
    assert candidates["int8 compiled"].option("compile", "targets") == ["linux-aarch64"]


def test_the_recipes_own_options_stay_and_only_higher_budgets_follow(found):
    candidates, _ = found(
        "- {uses: quantize, with: {min_cosine: 0.999, exclude: [0]}}\n" + PLAIN, portable=True
    )
    assert list(candidates) == ["fp32", "int8 min_cosine=0.999", "int8 min_cosine=0.9999"]
    last = candidates["int8 min_cosine=0.9999"]
    assert (last.option("quantize", "exclude"), last.rescues) == ([0], (candidates["int8 min_cosine=0.999"],))


def test_without_the_compiler_nothing_is_compiled_and_that_is_said(found):
    candidates, notes = found("- uses: quantize\n- uses: compile\n" + PLAIN, compiler=False, for_size=True)
    quantized = ["quantize", "validate"]
    assert first_tried(candidates) == {
        "fp32": ["validate"],
        **dict.fromkeys(["fp16", "int8", "int4"], quantized),
    }
    assert "the compiler is not installed" in notes


@pytest.mark.parametrize(
    ("rest", "freedom", "message"),
    [
        ("", {}, "no validate step"),
        ("- {uses: validate, with: {half: 1}}\n", {}, "splits the rows itself"),
        (PLAIN, {"max_length": [8]}, "needs the step attach_tokenizer"),
        (PLAIN, {"truncate_dim": [8]}, "needs max_drop or min_score"),
        (PLAIN + "name: 'm${n}'\nmatrix: {n: [1, 2]}", {"portable": True}, "matrix gives the candidates"),
        (PLAIN + f"name: 'm${{n}}'\nmatrix: {{n: {list(range(65))}}}", {}, "the limit is 64"),
    ],
)
def test_what_cannot_be_searched_is_refused(found, rest, freedom, message):
    with pytest.raises(UsageError, match=message):
        found(rest, **freedom)


def entrant(name, seconds, size=100, score=0.9, **others):
    rounds = Rounds(1, list(np.broadcast_to(seconds, ROUNDS)))
    return Entrant(name, Timing(rounds, rounds), size, score, **others)


def names(entrants):
    return [each.name for each in entrants]


def test_equal_models_are_seldom_told_apart_by_noise():
    random = np.random.default_rng(0)
    pairs = [[entrant(name, random.lognormal(0, 0.2, ROUNDS)) for name in "ab"] for _ in range(1000)]
    assert sum(len(best(pair, "latency")) == 1 for pair in pairs) < 40


def test_a_steady_lead_wins_though_the_machine_drifts_by_more():
    drift = np.linspace(1, 3, ROUNDS)
    entrants = [entrant("slow", drift), entrant("fast", 0.9 * drift, is_compiled=True)]
    assert names(best(entrants, "throughput")) == ["fast"]


def test_a_tie_goes_by_the_rule_and_not_by_the_clock():
    tied = [entrant("compiled", 0.98, is_compiled=True), entrant("first", 1), entrant("second", 0.99)]
    assert names(best([entrant("slow", 2), *tied], "latency")) == ["first", "second", "compiled"]
    assert names(best([*tied, entrant("narrow", 1, size=100.5, width=8)], "size"))[0] == "narrow"


def test_the_front_holds_what_nothing_else_betters():
    entrants = [
        entrant("accurate", 3, size=400, score=0.95),
        entrant("fast", 1),
        entrant("as fast", 1.01),
        entrant("small", 2, size=50),
        entrant("worse", 2),
    ]
    assert names(front(entrants)) == ["accurate", "fast", "as fast", "small"]
