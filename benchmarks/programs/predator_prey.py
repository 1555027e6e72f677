"""Ecology: rabbits and foxes on a torus with regrowing grass."""

import random
from collections import defaultdict

import numpy as np


class Animal:
    birth_rate = 0.0
    cost = 1
    born = 0

    def __init__(self, x, y, energy):
        self.x, self.y, self.energy = x, y, energy
        self.alive = True
        Animal.born += 1

    def move(self, size, rng):
        dx, dy = rng.choice([(0, 1), (1, 0), (0, -1), (-1, 0)])
        self.x = (self.x + dx) % size
        self.y = (self.y + dy) % size
        self.energy -= self.cost

    def eat(self, grass, cells):
        raise NotImplementedError

    def breed(self):
        self.energy /= 2
        return type(self)(self.x, self.y, self.energy)


class Rabbit(Animal):
    birth_rate = 0.08

    def eat(self, grass, cells):
        if grass[self.x, self.y] >= 1:
            grass[self.x, self.y] = 0
            self.energy += 4


class Fox(Animal):
    birth_rate = 0.04

    def eat(self, grass, cells):
        prey = [a for a in cells[self.x, self.y] if isinstance(a, Rabbit) and a.alive]
        if prey:
            min(prey, key=lambda a: a.energy).alive = False
            self.energy += 15


def function(grass, steps):
    rng = random.Random(42)
    size = len(grass)
    Animal.born = 0
    animals = [
        kind(rng.randrange(size), rng.randrange(size), 10)
        for kind, share in ((Rabbit, 0.15), (Fox, 0.02))
        for _ in range(int(share * size**2))
    ]
    census = []
    for _ in range(steps):
        cells = defaultdict(list)
        for a in animals:
            a.move(size, rng)
            cells[a.x, a.y].append(a)
        for a in animals:
            if a.alive:
                a.eat(grass, cells)
        animals = [a for a in animals if a.alive and a.energy > 0]
        animals += [a.breed() for a in animals if rng.random() < a.birth_rate]
        np.minimum(grass + 0.06, 1, out=grass)
        foxes = sum(isinstance(a, Fox) for a in animals)
        census.append((len(animals) - foxes, foxes))
    return np.array(census), Animal.born


def inputs(n):
    return np.ones((n, n)), 150


SMALL, LARGE = 15, 120
