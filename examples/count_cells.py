"""Counts the cells in a noisy micrograph: blur, threshold, label, measure."""

import numpy as np

import tilery


def micrograph(size, rng):
    """Bright discs on a jittered grid, with as much noise as signal."""
    y, x = np.mgrid[:size, :size]
    image = rng.normal(70, 40, (size, size))
    centres = [(cy, cx) for cy in range(40, size - 30, 60) for cx in range(40, size - 30, 60)]
    for cy, cx in centres + rng.integers(-10, 11, (len(centres), 2)):
        image[(y - cy) ** 2 + (x - cx) ** 2 < rng.uniform(8, 16) ** 2] += 80
    return image.clip(0, 255).astype(np.uint8), len(centres)


@tilery.njit
def blur(image, passes):
    smooth = image.astype(np.float32)
    for _ in range(passes):
        rows = (smooth[:-2] + 2 * smooth[1:-1] + smooth[2:]) / 4
        smooth[1:-1, 1:-1] = (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 4
    return smooth


@tilery.njit
def otsu(image):
    """The level that best separates the histogram into two classes."""
    counts = np.zeros(256)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            counts[int(image[i, j])] += 1
    below, mass = np.cumsum(counts), np.cumsum(counts * np.arange(256))
    spread = (mass[-1] * below - mass * below[-1]) ** 2
    return np.argmax(spread / np.maximum(below * (below[-1] - below), 1))


@tilery.njit
def areas_of_blobs(mask):
    left, areas = mask.copy(), []
    rows, columns = mask.shape
    for row, column in np.ndindex(rows, columns):
        if not left[row, column]:
            continue
        left[row, column] = False
        stack, area = [(row, column)], 0
        while stack:
            i, j = stack.pop()
            area += 1
            for y, x in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)):
                if 0 <= y < rows and 0 <= x < columns and left[y, x]:
                    left[y, x] = False
                    stack.append((y, x))
        areas.append(area)
    return areas


def measure(image, blur=blur, otsu=otsu, areas_of_blobs=areas_of_blobs):
    smooth = blur(image, 6)
    return [area for area in areas_of_blobs(smooth > otsu(smooth)) if area >= 50]


if __name__ == "__main__":
    image, planted = micrograph(500, np.random.default_rng(0))
    areas = measure(image)
    assert areas == measure(image, blur.py_func, otsu.py_func, areas_of_blobs.py_func)
    assert len(areas) == planted
    print(f"{len(areas)} cells, of {min(areas)} to {max(areas)} pixels")
