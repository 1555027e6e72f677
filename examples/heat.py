"""Heat spreads through a plate. The time loop and its NumPy slices compile as one kernel."""

import numpy as np

import tilery

DIFFUSIVITY = 0.2
SHADES = " .:-=+*#%@"


def laplacian(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


@tilery.njit
def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += DIFFUSIVITY * laplacian(u)


if __name__ == "__main__":
    plate = np.zeros((200, 300))
    plate[60:140, 50:110] = plate[90:110, 180:260] = 1.0
    check = plate.copy()
    diffuse(plate, 600)
    diffuse.py_func(check, 600)
    assert np.array_equal(plate, check)
    for row in plate[::10, ::4]:
        print("".join(SHADES[int(heat * (len(SHADES) - 1))] for heat in row))
