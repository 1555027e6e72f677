"""Epidemiology: an agent-based SEIR model with households and random daily contacts."""

import random
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto


class State(Enum):
    SUSCEPTIBLE = auto()
    EXPOSED = auto()
    INFECTIOUS = auto()
    RECOVERED = auto()


@dataclass
class Person:
    age: int
    household: int
    state: State = State.SUSCEPTIBLE
    days_left: int = 0
    infected: list = field(default_factory=list)

    @property
    def susceptibility(self) -> float:
        return 0.5 if self.age < 15 else 1.0

    def expose(self):
        self.state = State.EXPOSED
        self.days_left = random.randint(2, 5)

    def progress(self):
        if self.state in (State.EXPOSED, State.INFECTIOUS):
            self.days_left -= 1
            if self.days_left == 0:
                if self.state is State.EXPOSED:
                    self.state, self.days_left = State.INFECTIOUS, random.randint(4, 9)
                else:
                    self.state = State.RECOVERED


def function(n_people, params, verbose=False):
    random.seed(params["seed"])
    people = [Person(random.randrange(90), i // 4) for i in range(n_people)]
    homes = {}
    for person in people:
        homes.setdefault(person.household, []).append(person)
    for person in random.sample(people, 10):
        person.expose()
    curve = []
    for day in range(params["days"]):
        for person in people:
            if person.state != State.INFECTIOUS:
                continue
            for other in homes[person.household] + random.choices(people, k=params["contacts"]):
                if (
                    other.state == State.SUSCEPTIBLE
                    and random.random() < params["beta"] * other.susceptibility
                ):
                    other.expose()
                    person.infected.append(day)
        for person in people:
            person.progress()
        counts = Counter(p.state for p in people)
        curve.append(counts[State.INFECTIOUS])
        if verbose:
            print(f"day {day:3d}: {counts[State.INFECTIOUS]} infectious")
    cases = [p for p in people if p.state is State.RECOVERED]
    return {
        "curve": curve,
        "peak_day": curve.index(max(curve)),
        "R": sum(len(p.infected) for p in cases) / len(cases),
    }


def inputs(n):
    return n, {"seed": 1, "days": 100, "contacts": 6, "beta": 0.05}


SMALL, LARGE = 300, 12000
