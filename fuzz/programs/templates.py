"""The code that programs are made of, by the kind of type that it makes or uses.

`<it>` is a value of that type, and `<same>` is another. `<item>` and `<key>` have the types of its
parts. `Writer` has the other blanks. Nothing may double a size, or show an order that is by chance.
"""

DEFINITIONS = {
    **{name: f"import {name}" for name in ("bisect", "contextlib", "copy", "heapq", "itertools")},
    **{
        name: f"from collections import {name}"
        for name in ("Counter", "OrderedDict", "defaultdict", "deque")
    },
    "dataclass": "from dataclasses import dataclass",
    "Vec": """\
@dataclass(frozen=True, order=True)
class Vec:
    x: float
    y: int = 0

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vec(factor * self.x, self.y)""",
    "Node": """\
class Node:
    def __init__(self, value, items, link=None):
        self.value = value
        self.items = items
        self.link = link

    def swap(self, value):
        old, self.value = self.value, value
        return old

    @property
    def last(self):
        return self if self.link is None else self.link

    def __iadd__(self, other):
        self.items, other.items = other.items, self.items
        return self

    def __iter__(self):
        yield self.value
        if self.link is not None:
            yield self.link.value

    def __enter__(self):
        self.saved = self.value
        return self

    def __exit__(self, kind, error, trace):
        self.value = self.saved
        return kind is KeyError""",
    "Leaf": """\
class Leaf(Node):
    def __init__(self, value, items):
        super().__init__(value, items)
        self.swaps = 0

    def swap(self, value):
        self.swaps += 1
        return super().swap(value)""",
    "Cell": """\
@dataclass
class Cell:
    content: object
    hits: int = 0

    def __call__(self, content):
        self.hits += 1
        self.content = content
        return self""",
    "Box": """\
class Box:
    __slots__ = ("content",)

    def __init__(self, content):
        self.content = content

    def __getitem__(self, index):
        return (self.content, self.content)[index]""",
    "replaced": """\
@contextlib.contextmanager
def replaced(cell, content):
    old, cell.content = cell.content, content
    try:
        yield old
    finally:
        cell.content = old""",
    "Failure": """\
class Failure(ValueError):
    def __init__(self, code):
        super().__init__(code)
        self.code = code""",
}

# These make a value from nothing, or from its parts.
LITERALS = {
    "int": ["«0;1;1;2;2;3;-1;8;17»"],
    "float": ["«0.5;-1.25;2.0;0.1;-0.0;3.0»"],
    "number": [
        "<int>",
        "<float>",
        "«True;False;1;1.0;np.float32(0.1);np.float64(2.5);np.int64(2)»",
    ],
    "text": ["«'a';'b';'a';'ab';'';'é€';'a b c';'a rather long string, too'»"],
    "vec": ["Vec(<float>«;, <int>»)"],
    "array": ["np.«arange(3.0);ones(3);zeros(3);array([<float>, 1.5, -2.0])»"],
    "pair": ["(<int>, <item>)"],
    "maybe": ["None", "<item>"],
    "node": ["<new_node>"],
    "cell": ["Cell(<item>«;, hits=<int>»)"],
    "box": ["Box(<item>)"],
    "record": ["{'n': <int>, 'v': <item>}"],
    "list": ["[<item>, <item>«;, <item>»]"] * 3 + ["[«;<item>»]", "([<item>] * «2;40»)"],
    "deque": ["deque([<item>, <item>]«;;, 3»)"],
    "dict": ["{<key>: <item>, <key>: <item>}"] * 4
    + ["{}", "OrderedDict([(<key>, <item>)])", "<counting_dict>"],
    "set": ["{<key>, <key>«;, <key>»}"] * 3 + ["set()"],
    "iterator": ["iter(<items>)"],
    "function": ["(lambda _: <item>)", "(lambda _, kept=<item>: kept)"],
}
EMPTY = {"list": "[]", "deque": "deque()", "dict": "{}", "set": "set()", "maybe": "None"}

# These compute a value from others.
RESULTS = {
    "int": [
        "(<int> «+;-;^;+» <int>)",
        "(<int> «* 3;// <int>;% 5»)",
        "len(<sized>)",
        "len(<sized>)",
        "int(<test>)",
        "<large>",
    ],
    "float": ["(<float> «+;-» <float>)", "(<int> «* 0.5;/ <int>»)", "float(<number>)"],
    "number": ["(<number> «+;+» <number>)", "«max;min»(<number>, <number>)", "(<number> * 2)"],
    "text": [
        "(<text> + <text>)[«:9;-30:»]",
        "<text>«[1:];[::-1];[<index>];.upper();.strip('a');.replace('a', 'é', 1)»",
        "«str(<int>);'%d:%.5s' % (<int>, <text>);'{:.1f}'.format(<float>);chr(97 + <int> % 200)»",
        "«'-'.join(<text>.split());f'{n}{total:>3}';str(<number>)»",
    ],
    "vec": ["(<same> + <same>)", "(<float> * <same>)", "max(<same>, <same>)"],
    "array": ["(<same> «+;-» «<same>;<float>»)", "<same>«[::-1];.copy()»"],
    "node": ["<same>.last", "copy.copy(<same>)"],
    "cell": ["<same>(<item>)", "copy.«copy;deepcopy»(<same>)"],
    "record": ["«dict(<same>);{**<same>, 'n': <int>}»"],
    "list": [
        "list(<items>)",
        "<same>«[:];[1:];[::-1];.copy();[:2] * 2»",
        "(<same>[:3] + <same>[:3])",
        "[<item> for _ in range(<count>)]",
        "[e for e in <items> if <test>]",
        "«[*<items>, <item>][:5];sorted(<items>, key=lambda e: <int>)»",
    ],
    "deque": ["deque(<items>«;, 2»)", "<same>.copy()"],
    "dict": [
        "«dict(<same>);<same>.copy();(<same> | <same>);dict(zip(<keys>, <items>))»",
        "{e: <item> for e in <keys>}",
        "dict.fromkeys(<keys>, <item>)",
    ],
    "set": ["set(<keys>)", "(<same> «|;&;-;^» <same>)", "{e for e in <keys> if <test>}"],
    "iterator": [
        "(e for e in <items>«; if <test>»)",
        "(<item> for _ in range(<count>))",
        "itertools.«chain(<items>, <items>);islice(<items>, 2)»",
        "itertools.islice(itertools.cycle(<items>), 4)",
        "«map(lambda e: e, <items>);filter(lambda e: <test>, <items>)»",
        "(e for _, e in «enumerate(<items>);zip(range(2), <items>)»)",
    ],
}

# These give an item, and can be assigned to.
PLACES = {
    "array": ["<it>[<index>]"],
    "node": ["<it>.value"],
    "cell": ["<it>.content"],
    "record": ["<it>['v']"],
    "list": ["<it>[<index>]"],
    "deque": ["<it>[<index>]"],
    "dict": ["<it>[<known_key>]"],
}
# These give an item too.
ITEMS = {
    "vec": ["<it>.x"],
    "array": ["<it>.«sum();max()»"],
    "pair": ["<it>[1]"],
    "box": ["<it>«.content;[<index>]»"],
    "maybe": ["(<item> if <it> is None else <it>)"],
    "node": ["<it>.swap(<item>)", "<it>.last.value"],
    "list": ["<it>.pop(«;0»)", "(<it>[-1] if <it> else <item>)"],
    "deque": ["<it>.«pop;popleft»()"],
    "dict": ["<it>.«get;setdefault;pop»(<key>, <item>)", "<it>.popitem()[1]"],
    "iterator": ["next(<it>«;, <item>;, <item>»)"],
    "function": ["<it>(<key>)"],
}
# These can be iterated over, for the items.
ITERABLES = {
    "array": ["<it>"],
    "node": ["<it>"],
    "list": ["<it>", "<it>", "reversed(<it>)", "<it>[:]"],
    "deque": ["<it>", "list(<it>)"],
    "dict": ["<it>.values()"],
    "iterator": ["<it>"],
}
TESTS = {
    "int": ["<it> «>;==;!=» <same>", "<it> % 2 == 0"],
    "float": ["<it> > <same>"],
    "number": ["<it> «>;==» <same>", "isinstance(<it>, «int;float»)"],
    "text": ["<it> «==;>;in» <same>", "<it>.startswith(<same>)"],
    "vec": ["<it> «==;>» <same>"],
    "maybe": ["<it> is «None;not None»"],
    "node": ["<it> «is;==;is not» <same>", "isinstance(<it>, Leaf)", "hasattr(<it>, 'saved')"],
    "cell": ["<it> «is;==» <same>", "<it>.hits > 0"],
    "box": ["<it> is <same>"],
    "list": ["<it> «is;==» <same>", "<item> in <it>", "not <it>"],
    "deque": ["<item> in <it>", "not <it>"],
    "dict": ["<key> «in;not in» <it>", "<it> «is;==» <same>"],
    "set": ["<key> «in;not in» <it>", "<it> «>=;==» <same>"],
}

# These change a value in place.
CHANGES = {
    "array": ["<it>[:] «=;+=» <same>", "<it>[1:] «=;-=» <same>[:2] * 0.5", "<it>[<index>] += 1"],
    "node": [
        "<it>.link = «<same>;<same>;None»",
        "<it>.swap(<item>)",
        "<it>.last.link = <it>",
        "<it>.__iadd__(<same>)",
    ],
    "cell": ["<it>(<item>)", "<it>.hits += <int>"],
    "record": ["<it>['n'] += <int>", "<it>.update(«<same>;v=<item>»)", "<it>[<text>] = <item>"],
    "list": [
        *["<it>.append(<item>)"] * 3,
        "<it>.«insert(<index>, <item>);extend(list(<items>)[:3]);reverse();clear();remove(<item>)»",
        "del <it>[«<index>;:1;::2»]",
        "<it>[«:1;1:;1:1»] = <same>[:3]",
        "<it>[0], <it>[-1] = <it>[-1], <it>[0]",
    ],
    "deque": [
        "<it>.«append;appendleft»(<item>)",
        "<it>.«rotate(<index>);reverse();clear();extendleft(list(<items>)[:3]);remove(<item>)»",
    ],
    "dict": [
        *["<it>[<key>] = <item>"] * 2,
        "<it>.«update(<same>);pop(<key>, None);clear();setdefault(<key>, <item>)»",
        "del <it>[<known_key>]",
        "for e in range(12):\n    <it>[<key>] = <item>",
        "<it>[<key>] = <it>.pop(<known_key>)",
    ],
    "set": [
        "<it>.«add;add;discard;remove»(<key>)",
        "<it>.«update;difference_update;intersection_update;symmetric_difference_update»(<same>)",
    ],
    "iterator": ["next(<it>, None)"],
    "function": ["<it>(<key>)"],
}
# These need a list whose items have an order.
ORDERED_CHANGES = [
    "<it>.sort(«;reverse=True;key=lambda e: (<int>, e)»)",
    "heapq.«heappush(<it>, <item>);heapify(<it>);heappop(<it>);heappushpop(<it>, <item>)»",
    "bisect.insort(<it>, <item>)",
]
AUGMENTED = {
    "int": ["«+=;-=;^=» <same>"],
    "float": ["«+=;-=» <same>"],
    "number": ["+= <same>"],
    "text": ["+= <same>[:3]"],
    "vec": ["+= <same>"],
    "array": ["«+=;-=» <same>"],
    "node": ["+= <same>"],
    "list": ["+= <same>[:2]"],
    "dict": ["|= <same>"],
    "set": ["«|=;-=;&=;^=» <same>"],
}

# `BODY` stands for a block, in which `<bound>` names an item and `<bound_same>` the value itself.
BLOCKS = [
    "if <test>:\n    BODY",
    "if <test>:\n    BODY\nelse:\n    BODY",
    "try:\n    BODY\n    <raising>\nexcept <caught>:\n    BODY",
    "try:\n    <raising>\n    BODY\nexcept <caught>:\n    total += 1\nelse:\n    BODY",
    "try:\n    BODY\n    <raising>\nexcept Failure as error:\n    total += error.code",
    "try:\n    BODY\n    <leaving>\nfinally:\n    BODY",
    "try:\n    BODY\nexcept Exception as error:\n    total += len(type(error).__name__)",
    "try:\n    try:\n        <raising>\n        BODY\n    finally:\n        BODY\n"
    "except <caught>:\n    pass",
    "try:\n    <raising>\nexcept <caught> as error:\n    BODY\n"
    "    if <test>: raise«; KeyError from error»",
    "with contextlib.suppress(«LookupError;Exception»):\n    BODY\n    <raising>\n    BODY",
]
BLOCKS_ON_VALUES = {
    "number": ["match <it>:\n    case «int();float();1 | 2;True»:\n        BODY"],
    "text": ["match <it>:\n    case 'a' | '':\n        BODY\n    case _:\n        BODY"],
    "vec": ["match <it>:\n    case Vec(<bound>, «0;_»):\n        BODY"],
    "pair": ["match <it>:\n    case («1;0 | 2;_», <bound>):\n        BODY"],
    "maybe": ["match <it>:\n    case None:\n        total += 1\n    case <bound>:\n        BODY"],
    "node": [
        "match <it>:\n    case «Leaf;Node»(value=<bound>«;, link=None»):\n        BODY",
        "match <it>:\n    case Node(link=Node() as <bound_same>):\n        BODY",
        "p = <it>\nwhile p is not None:\n    <bound_same> = p\n    BODY\n    p = p.link",
        "with <it> as <bound_same>:\n    BODY\n    <raising>",
    ],
    "record": ["match <it>:\n    case {'v': <bound>«;, 'n': 1»}:\n        BODY"],
    "cell": ["with replaced(<it>, <item>) as <bound>:\n    BODY\n    <leaving>"],
    "list": [
        "match <it>:\n    case [«<bound>, *_;_, <bound>;*_, <bound>»]:\n        BODY",
        "while <it>:\n    <bound> = <it>.pop(«;0»)\n    BODY",
        "for i, <bound> in enumerate(<it>):\n    BODY\n    <it>[i] = <item>",
        "for i in range(len(<it>)):\n    <bound> = <it>[i]\n    BODY\n    <it>[i - 1] = <item>",
    ],
    "deque": ["while <it>:\n    <bound> = <it>.popleft()\n    BODY"],
    "dict": [
        "for k, <bound> in «<it>.items();list(<it>.items())»:\n    BODY\n    <it>[k] = <item>"
    ],
    "iterator": ["for <bound> in <it>:\n    BODY\n    if <test>: break\nelse:\n    total += 1"],
}
