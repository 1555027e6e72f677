"""A wave passes through two slits. The solver is a class; its method compiles as one kernel."""

import copy
import logging

import numpy as np
from matplotlib.figure import Figure

import tilery

log = logging.getLogger("tank")


class Tank:
    def __init__(self, rows, columns):
        self.height = np.zeros((rows, columns))
        self.velocity = np.zeros((rows, columns))
        self.water = np.ones((rows, columns))
        wall, middle = columns // 4, rows // 2
        self.water[:, wall : wall + 3] = 0
        for slit in (middle - 30, middle + 22):
            self.water[slit : slit + 8, wall : wall + 3] = 1
        self.settings = {"courant": 0.25, "damping": 0.999}
        self.source = np.sin(2 * np.pi * np.arange(40) / 40)
        self.step = 0

    @tilery.jit
    def advance(self, steps):
        u, v = self.height, self.velocity[1:-1, 1:-1]
        for _ in range(steps):
            u[:, 1] = self.source[self.step % len(self.source)]
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            v += self.settings["courant"] * (around - 4 * u[1:-1, 1:-1])
            v *= self.settings["damping"] * self.water[1:-1, 1:-1]
            u[1:-1, 1:-1] += v
            self.step += 1
        log.info("step %d: the highest crest is %.3f", self.step, u.max())


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    tank = Tank(300, 400)
    check = copy.deepcopy(tank)
    tank.advance(750)
    Tank.advance.py_func(check, 750)
    assert np.array_equal(tank.height, check.height) and tank.step == check.step

    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(np.where(tank.water, tank.height, np.nan), "RdBu", vmin=-0.5, vmax=0.5)
    axes.set(title=f"The surface after {tank.step} steps", facecolor="black")
    figure.colorbar(image, label="height")
    figure.savefig("double_slit.png")
    print("Saved double_slit.png")
