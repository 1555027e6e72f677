"""The Mandelbrot set: a loop whose length depends on data, in a helper with no decorator."""

import numpy as np

import tilery

SHADES = " .:-=+*#%@"


def escape_time(c, limit):
    z = 0j
    for step in range(limit):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4.0:
            return step
    return limit


@tilery.njit
def mandelbrot(height, width, limit=45):
    steps = np.empty((height, width), np.int64)
    for i in range(height):
        for j in range(width):
            c = complex(2.8 * j / width - 2.1, 2.4 * i / height - 1.2)
            steps[i, j] = escape_time(c, limit)
    return steps


if __name__ == "__main__":
    picture = mandelbrot(28, 78)
    assert np.array_equal(picture, mandelbrot.py_func(28, 78))
    for row in picture * (len(SHADES) - 1) // picture.max():
        print("".join(SHADES[shade] for shade in row))
