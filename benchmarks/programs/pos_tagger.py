"""Linguistics: train a hidden Markov tagger on word/TAG text and decode with Viterbi."""

import math
import random
from collections import Counter, defaultdict

START = "<s>"
LEXICON = {
    "DET": ["the", "a", "every", "this", "that"],
    "ADJ": ["old", "light", "fast", "green", "well", "round"],
    "NOUN": ["man", "boat", "light", "duck", "saw", "park", "round", "time", "flies"],
    "VERB": ["man", "saw", "duck", "park", "time", "flies", "likes", "light"],
    "ADV": ["fast", "well", "often", "quickly"],
}


def read(line):
    return [tuple(token.rsplit("/", 1)) for token in line.split()]


def train(sentences):
    transitions, emissions = defaultdict(Counter), defaultdict(Counter)
    for sentence in sentences:
        previous = START
        for word, tag in sentence:
            transitions[previous][tag] += 1
            emissions[tag][word.lower()] += 1
            previous = tag
    return transitions, emissions


def log_prob(counts, key, alpha=0.1, size=50):
    return math.log((counts[key] + alpha) / (sum(counts.values()) + alpha * size))


def viterbi(words, transitions, emissions):
    paths = {START: (0.0, [])}
    for word in words:
        step = {}
        for tag in sorted(emissions):
            score, prev = max((s + log_prob(transitions[p], tag), p) for p, (s, _) in paths.items())
            step[tag] = (score + log_prob(emissions[tag], word.lower()), paths[prev][1] + [tag])
        paths = step
    return max(paths.values(), key=lambda item: item[0])[1]


def function(lines):
    sentences = [read(line) for line in lines if not line.startswith("#")]
    cut = len(sentences) // 2
    model = train(sentences[:cut])
    confusion = Counter()
    for sentence in sentences[cut:]:
        words, gold = zip(*sentence)  # noqa: B905
        confusion.update(zip(gold, viterbi(words, *model)))  # noqa: B905
    right = sum(n for (a, b), n in confusion.items() if a == b)
    errors = [f"{a}->{b}: {n}" for (a, b), n in confusion.most_common() if a != b]
    return right / confusion.total(), errors[:5]


def inputs(n):
    rng = random.Random(3)
    shapes = [
        "DET NOUN VERB ADV",
        "DET ADJ NOUN VERB DET NOUN",
        "NOUN VERB DET ADJ ADJ NOUN",
        "NOUN ADV VERB NOUN",
    ]
    lines = [
        " ".join(f"{rng.choice(LEXICON[t])}/{t}" for t in rng.choice(shapes).split())
        for _ in range(n)
    ]
    return (["# a toy corpus", *lines],)


SMALL, LARGE = 100, 14000
