from steps.text.graph.scores import exact_scores


def test_rounding_does_not_reorder_two_splits():
    # Rounded alone, "ab c" and "a bc" would tie.
    for lead in (1e-6, -1e-6):
        exact = exact_scores({"a": -5, "b": -6, "c": -7, "ab": -8 + lead, "bc": -10})
        assert (exact["ab"] + exact["c"] - exact["a"] - exact["bc"]) * lead > 0


def test_a_long_run_of_one_character_sums_to_nothing():
    exact = exact_scores({"-": -4.3, "--": -7.7, "----": -10})
    assert exact["----"] == 0
    assert exact["--"] < 0
