"""Everyday Numba code, with small arrays, lists, recursion and data-dependent control."""

import math

import numpy as np

from benchmarks.case import case, ints, rand


def lorenz(y):
    return np.array(
        [10.0 * (y[1] - y[0]), y[0] * (28.0 - y[2]) - y[1], y[0] * y[1] - 8.0 / 3.0 * y[2]]
    )


@case(lambda n: (n, rand(3)), large=200_000)
def runge_kutta(steps, y):
    path, h = np.empty((steps, 3)), 1e-6
    for t in range(steps):
        a = lorenz(y)
        b = lorenz(y + 0.5 * h * a)
        c = lorenz(y + 0.5 * h * b)
        d = lorenz(y + h * c)
        y = y + h / 6 * (a + 2 * b + 2 * c + d)
        path[t] = y
    return path


@case(lambda n: (ints(n, 2 * n), ints(n, 2 * n, seed=1), n), large=1_000_000)
def components(left, right, n):
    parent = np.arange(n)
    for e in range(len(left)):
        a, b = left[e], right[e]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[max(a, b)] = min(a, b)
    return parent


@case(lambda n: (rand(n, n) > 0.85,), large=1200)
def flood(open_cells):
    h, w = open_cells.shape
    label, count = np.zeros((h, w), np.int32), 0
    for y in range(h):
        for x in range(w):
            if open_cells[y, x] and label[y, x] == 0:
                count += 1
                stack = [(y, x)]
                while len(stack) > 0:
                    i, j = stack.pop()
                    if 0 <= i < h and 0 <= j < w and open_cells[i, j] and label[i, j] == 0:
                        label[i, j] = count
                        stack.append((i + 1, j))
                        stack.append((i - 1, j))
                        stack.append((i, j + 1))
                        stack.append((i, j - 1))
    return label


@case(lambda n: (rand(n),), large=20_000)
def shell_sort(a):
    for gap in (57, 23, 10, 4, 1):
        for i in range(gap, len(a)):
            item, j = a[i], i
            while j >= gap and a[j - gap] > item:
                a[j] = a[j - gap]
                j -= gap
            a[j] = item


@case(lambda n: (rand(n), 25), large=150_000)
def rolling_median(a, width):
    out = np.empty(len(a) - width)
    for i in range(len(out)):
        out[i] = np.median(a[i : i + width])
    return out


@case(lambda n: (rand(n, n), 0.3), large=1500)
def rotate(image, angle):
    h, w = image.shape
    out, c, s = np.zeros_like(image), math.cos(angle), math.sin(angle)
    for y in range(h):
        for x in range(w):
            u, v = c * x - s * y, s * x + c * y
            i, j = math.floor(v), math.floor(u)
            if 0 <= i < h - 1 and 0 <= j < w - 1:
                p, q = v - i, u - j
                out[y, x] = (1 - p) * ((1 - q) * image[i, j] + q * image[i, j + 1]) + p * (
                    (1 - q) * image[i + 1, j] + q * image[i + 1, j + 1]
                )
    return out


@case(lambda n: (rand(n) * 100, 0.02), large=8_000_000)
def trailing_stop(price, slack):
    cash, held, peak, trades = 0.0, False, 0.0, 0
    for p in price:
        if not held and p < 60.0:
            cash, held, peak = cash - p, True, p
        elif held:
            peak = max(peak, p)
            if p < peak * (1 - slack):
                cash, held, trades = cash + p, False, trades + 1
    return cash, trades


@case(lambda n: (ints(4, n, dtype=np.uint8), 9), large=10_000_000)
def count_words(letters, k):
    table, word = np.zeros(4**k, np.int32), 0
    for letter in letters:
        word = (word * 4 + int(letter)) % 4**k
        table[word] += 1
    return table


@case(lambda n: (ints(500, n), rand(n)), large=10_000_000)
def group_means(group, value):
    total, count = np.zeros(500), np.zeros(500, np.int64)
    for g, v in zip(group, value):  # noqa: B905, since Numba refuses `strict`.
        if not np.isnan(v):
            total[g] += v
            count[g] += 1
    return total / np.maximum(count, 1)


@case(lambda n: (n,), large=400_000)
def longest_collatz(n):
    best = 0
    for start in range(1, n):
        k, steps = start, 0
        while k != 1:
            k = k // 2 if k % 2 == 0 else 3 * k + 1
            steps += 1
        best = max(best, steps)
    return best
