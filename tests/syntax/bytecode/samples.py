"""Functions that cover the syntax that the decompiler knows. They are never run."""

# Each is written as the decompiler writes it, so that the two trees can be compared.
EXACT = '''
def operators(a, b, /, c, *d, e, **f):
    """Its docstring."""
    x = -a + +b * ~c - a / b // c % 2 ** e @ f << 1 >> 2 & 3 | 4 ^ a
    return (x, not x, -1, -0.0, 1j, (1, (2.0, True)), a is None, a not in b, b"x", ...)

def subscripts(a, i):
    a[i:], a[1:2, ::-1, None] = a[:i:2], a[1:]
    a[i] += 1
    a[1:i] *= 2
    a.x.y -= a[i, i]
    del a[0]

def assignments(a, b, c):
    a, b = b, a
    a, b, c = b, c, a + b
    a[0], b.x = b, a
    a = b = c[0] = 0
    (a, b), *c, d = a
    for _, _, (a, b[0]) in c:
        print((e := a + 1) * e)

def conditions(a, b, c):
    x = a and b or c
    y = (a or b) and not c
    z = f(a if b else c if a else 0, a < b <= c != 2) or None
    if a < b < c and (a or not b) or c is None:
        x = 1
    elif (a if b else c):
        x = 2
    else:
        x = 3
    assert x > 0 and y, f"{x!r:>{y}} and {z:.2f}"
    return x if y else z

def loops(a, n):
    for i in range(n):
        for j in a:
            if j > i:
                break
            if j < 0:
                return -1
            n += j
        else:
            n -= 1
        while n > 0 and a[n]:
            n -= 1
            if n == 5:
                break
            if n == 3:
                return n * 2
        else:
            n += 7
    while True:
        n += 1
        if n > 9:
            break
        a[n] = 0
    raise ValueError(n) from None

def displays(a, b):
    f(*a, 1, k=2, **b)
    f(a, **{"k": 1})
    f(*g)
    return [1, 2, 3], [*a, b], (*a, b), {a, *b}, {"x": a, "y": b}, {a: 1, **b}

def comprehensions(a, n):
    x, y = n, [i * j for i in a if i > 0 for j in range(n) if j]
    z = {k: [v for v in k] for k, _ in a.items()}, {i if n else 0 for i in a}
    w = [
        i + 1
        for i in a
    ]
    return any(i > n for i in a), sum(i for i in a.values()), x, y, z

def closures(a):
    global total
    total = 0

    @decorated(1)
    def inner(x: int, y=2, *, z=a) -> float:
        nonlocal a
        a += x
        return lambda k=1: k + a if y else None

    import os.path
    import numpy.linalg as la
    from math import pi, e as euler
    return inner

def generator(a):
    for x in a:
        sent = yield x
        yield from sent

def handlers(a):
    for x in a:
        try:
            if x:
                return f(x)
            g(x)
        except (KeyError, IndexError) as error:
            g(error)
            break
        except:
            raise
        else:
            h(x)
        finally:
            if a:
                h(a)
        g(a)
    with f(a) as (x, y), g(a):
        if x:
            return y
        h(y)
    while True:
        try:
            h(next(a))
        except StopIteration:
            break
        g(a)
    return 0
'''
