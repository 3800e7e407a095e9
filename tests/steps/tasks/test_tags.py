import pytest

from steps.tasks.parts.tags import entities


@pytest.mark.parametrize(
    "tags",
    [
        "B-A I-A O B-B B-B",
        "I-A I-A O I-B B-B",
        "B-A E-A O S-B S-B",
        "B-A L-A O U-B U-B",
        "B_A M_A O S_B I_B",
    ],
)
def test_every_tagging_scheme_gives_the_same_entities(tags):
    assert entities(tags.split()) == [(0, 1, "A"), (3, 3, "B"), (4, 4, "B")]


def test_the_place_may_follow_the_type():
    assert entities(["P-B", "P-I", "O", "A1-B", "A1-B"]) == [(0, 1, "P"), (3, 3, "A1"), (4, 4, "A1")]


def test_bare_tags_join_while_they_are_the_same():
    assert entities(["PER", "PER", "LOC", "O"]) == [(0, 1, "PER"), (2, 2, "LOC")]
