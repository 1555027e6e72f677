"""Fills in templates at random."""

import re
from random import Random

_BLANK = re.compile(r"<([a-z_]+)>|«(.+?)»")


class Grammar:
    """`<name>` stands for what the method of that name writes; `«a;b»` for a or for b."""

    def __init__(self, random: Random):
        self.random = random
        self.definitions = []  # These functions go ahead of the kernel.

    @property
    def needs(self):
        """The names that the definitions use."""
        return set(re.findall(r"\w+", " ".join(self.definitions)))

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def fill(self, *templates):
        def filled(blank):
            return getattr(self, blank[1])() if blank[1] else self.fill(*blank[2].split(";"))

        return _BLANK.sub(filled, self.pick(*templates))


def surrounded(template, body):
    """The template's lines, with those of `body` in place of the line `BODY`."""
    lines = []
    for line in template.split("\n"):
        margin, is_body, _ = line.partition("BODY")
        lines += [margin + own for own in body] if is_body else [line]
    return lines


def indented(lines):
    return [f"    {line}" for line in lines]
