"""Long texts with names in them, put together from model-written sentences."""

import random

_PEOPLE = [
    "Zoë Müller", "Tomás Ferreira", "Ingrid Halvorsen", "Kwame Boateng", "Priya Raghunathan",
    "Siobhan O'Rourke", "Jean-Luc Thibodeaux", "Hiroshi Nakagawa", "Marta Kowalczyk", "Abdullah al-Rashid",
    "Nell Hart",
]  # fmt: skip
_PLACES = [
    "São Paulo", "Reykjavík", "Ouagadougou", "New South Wales", "Kraków", "Lake Titicaca", "Aberystwyth",
    "Kuala Lumpur", "the Faroe Islands", "Saskatchewan", "Oslo",
]  # fmt: skip
_FIRMS = [
    "Northwind Ferries Ltd.", "the World Health Organization", "Hallam & Sons", "the University of Tartu",
    "Bluepeak Mining", "UNESCO", "the Royal Society of Chemistry",
]  # fmt: skip
_SENTENCES = [
    "{person} left {place} in {year} to work for {firm}, and wrote home every week.",
    "According to {firm}, the road to {place} was closed for {count} days.",
    "“Nobody asked us,” said {person}, who had run the Portuguese desk since {year}.",
    "It rained for most of the spring, and the {count} crates stayed on the quay.",
    "A second ship reached {place} with tea 🍵 and a letter for {person}.\n\n",
    "The dispute between {person} and {firm} was settled for €{count},000 (plus costs).",
    "By {year} the café in {place} had changed hands twice;  its sign still read 茶.",
]
_FACTS = [
    "The old lighthouse was designed by Philippa Garroway, a self-taught engineer.",
    "Its lamp burned rapeseed oil until the island got electricity.",
    "The keeper's dog was called Biscuit, and lived to be seventeen.",
]
QUESTIONS = [
    "Who designed the old lighthouse?",
    "What did the lamp burn?",
    "What was the keeper's dog called?",
    "Who had run the Portuguese desk?",
    "Which planet has the most moons?",
]


def long_text(words):
    """With the facts that the first questions ask for near its start, in its middle and at its end."""
    draw, sentences = random.Random(words).random, []

    def one_of(items):
        return items[int(draw() * len(items))]

    while len(" ".join(sentences).split()) < words:
        names = {"person": one_of(_PEOPLE), "place": one_of(_PLACES), "firm": one_of(_FIRMS)}
        sentences.append(
            one_of(_SENTENCES).format(**names, year=one_of(range(1890, 2020)), count=one_of(range(2, 90)))
        )
    for fact, place in zip(_FACTS, (2, len(sentences) // 2, len(sentences) + 2), strict=True):
        sentences.insert(place, fact)
    return " ".join(sentences)
