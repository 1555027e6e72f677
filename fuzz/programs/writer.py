"""Writes a random program. Each variable has a type, so that most operations on it are valid."""

from __future__ import annotations

from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from fuzz.kernels.grammar import Grammar, indented
from fuzz.programs import templates


class Type(NamedTuple):
    kind: str
    item: Type | None = None
    key: Type | None = None  # For a function, this is its parameter.


INT, FLOAT, NUMBER, TEXT = map(Type, ("int", "float", "number", "text"))
VEC, ARRAY, PAIR = Type("vec", FLOAT), Type("array", FLOAT), Type("pair", INT)
_ORDERED = (INT, FLOAT, NUMBER, TEXT, VEC, PAIR)
_SIZED = ("text", "list", "deque", "dict", "set")
_HOLDERS = ("deque", "record", "pair", "cell", "box")
_MAX_DEPTH = 3


class Writer(Grammar):
    def __init__(self, random, *, overflows):
        super().__init__(random)
        self.overflows = overflows
        self.names = (f"v{number}" for number in count())
        self.variables = {}
        self.fixed = set()  # These variables cannot be assigned here.
        self.subject = "", INT  # This is what `<it>` stands for, and its type.
        self.depth = self.nesting = 0
        self.exits = []  # These statements may leave the block.
        self.is_input = self.has_other_numbers = False
        self.simple = [self.pick(INT, FLOAT, NUMBER, TEXT, VEC, PAIR, ARRAY) for _ in range(2)]
        self.node = Type("node", self.pick(*self.simple, Type("maybe", self.simple[0])))
        self.has_leaves = self.chance(0.3)
        self.contents = self.container(self.pick(*self.simple, self.node))
        self.types = [self.contents, self.node, self.container(self.pick(*self.simple))]
        self.types[self.pick(0, 1, 2)] = self.container(self.pick(*self.types, *self.simple))

    def container(self, item):
        key = self.pick(INT, INT, INT, TEXT, TEXT, PAIR, NUMBER, VEC, self.node)
        kinds = [Type(kind, item) for kind in ("list", "list", "list", *_HOLDERS)]
        return self.pick(*kinds, *[Type("dict", item, key)] * 3, Type("set", None, key))

    def program(self):
        """Return the lines that define `kernel`, and `INPUTS`, each of which makes arguments."""
        given = {next(self.names): self.pick(*self.types) for _ in range(self.pick(0, 1, 1, 2))}
        given["n"] = INT
        shared = {"shared": self.pick(*self.types)} if self.chance(0.1) else {}
        makers = ["first", "second"][: self.pick(1, 1, 2)]
        inputs = [line for name in makers for line in self.maker(name, given, shared)]
        self.variables, self.fixed = given | shared | {"total": INT}, set(shared)
        body = [self.fill("total = «0;n»")]
        if shared and self.chance(0.5):
            body, self.fixed = ["global shared", *body], set()
        self.exits = ["return n"]
        for _ in range(self.pick(1, 2) if len(given) == 1 else self.pick(0, 1)):
            body += self.declaration(self.pick(*self.types))
        body += [line for _ in range(self.pick(2, 3)) for line in self.statement()]
        own = [name for name in self.variables if name not in given | shared]
        body.append(f"return {', '.join(map(self.shown, own))}")
        kernel = [f"def kernel({', '.join(given)}):", *indented(body)]
        return [*self.definitions, *kernel, *inputs, f"INPUTS = [{', '.join(makers)}]"]

    def maker(self, name, given, shared):
        self.variables, self.is_input = {}, True
        self.has_other_numbers = name != "first" and self.chance(0.5)
        body = ["global shared"] if shared else []
        for variable, type_ in (shared | given).items():
            body.append(f"{variable} = {self.value(type_)}")
            self.variables[variable] = type_
        nodes = [text for text, type_ in self.variables.items() if type_ == self.node]
        body += [f"{node}.link = {self.value(self.node)}" for node in nodes if self.chance(0.6)]
        self.is_input = self.has_other_numbers = False
        return [f"def {name}():", *indented([*body, f"return [{', '.join(given)}]"])]

    def shown(self, name):
        """Return what shows a variable's state. Often that does not let the value itself out."""
        type_ = self.variables[name]
        if _is_code(type_.item):
            return "None"
        match type_.kind:
            case "function":
                return "None"
            case "cell" | "box" if self.chance(0.5):
                return f"{name}.content"
            case "iterator":
                return self.pick(f"list({name})", f"next({name}, None)", "None")
            case "node" if self.chance(0.6):
                return f"({name}.value, {name}.items, {name}.link is None)"
            case "dict" | "record" if self.chance(0.4):
                return f"list({name}.items())"
        return name

    # Expressions.

    @contextmanager
    def about(self, text, type_):
        outer, self.subject = self.subject, (text, type_)
        self.depth += 1
        yield
        self.depth -= 1
        self.subject = outer

    def use(self, table, text, type_):
        with self.about(text, type_):
            return self.fill(*table[type_.kind])

    def paths(self):
        """Return the variables and the places that they lead to, with their types."""
        found = list(self.variables.items())
        for text, type_ in found:
            if text.count(".") + text.count("[") >= 2:
                continue
            if type_.kind == "node":
                found += [(f"{text}.items", self.contents), (f"{text}.value", type_.item)]
                found += [(f"{text}.link", type_)] * self.chance(0.3)
            elif type_.kind in ("list", "deque"):
                found.append((f"{text}[{self.pick(0, -1)}]", type_.item))
            elif type_.kind in ("cell", "box"):
                found.append((f"{text}.content", type_.item))
            elif type_.kind == "record":
                found.append((f"{text}['v']", type_.item))
            elif type_.kind == "pair":
                found.append((f"{text}[1]", type_.item))
            elif type_.kind == "dict" and type_.key in (INT, TEXT):
                found.append((f"{text}[{1 if type_.key == INT else repr('a')}]", type_.item))
        return found

    def any_use(self, table, is_wanted=lambda type_: True):
        """Fill in a template for some value that is at hand, if any suits."""
        paths = [path for path in self.paths() if path[1].kind in table and is_wanted(path[1])]
        rich = [path for path in paths if path[1] != INT]
        return paths and self.use(table, *self.pick(*paths, *rich, *rich))

    def value(self, type_):
        if self.has_other_numbers and type_ in (INT, FLOAT) and self.chance(0.3):
            return self.fill("«1;2.0;True;np.float32(1.5);np.int64(1)»")
        known = [text for text, own in self.paths() if own == type_]
        if self.is_input:
            known = [text for text in known if "[" not in text and "link" not in text]
        if known and self.chance(0.3 if self.is_input else 0.4 + 0.15 * self.depth):
            return self.pick(*known)
        if not self.is_input and self.depth < _MAX_DEPTH - 1:
            table = self.pick(templates.ITEMS, templates.ITEMS, templates.PLACES)
            if self.chance(0.4) and (item := self.any_use(table, lambda x: x.item == type_)):
                return item
            if type_.kind in templates.RESULTS and self.chance(0.4):
                return self.use(templates.RESULTS, "", type_)
            if self.chance(0.06):
                return self.use({type_.kind: ["(<same> if <test> else <same>)"]}, "", type_)
        if self.depth >= _MAX_DEPTH + self.is_input and type_.kind in templates.EMPTY:
            return templates.EMPTY[type_.kind]
        if self.depth > 2 * _MAX_DEPTH and type_ == self.node:
            return "None"  # Its contents are a tuple or a record, which holds a node in turn.
        return self.use(templates.LITERALS, "", type_)

    def iterable(self, type_):
        if self.depth <= _MAX_DEPTH and self.chance(0.85):
            keyed = ["<it>" if type_ in (INT, PAIR, NUMBER) else "sorted(<it>)"]
            tables = {"dict": ["<it>"]} | ({} if type_ == self.node else {"set": keyed})
            if found := self.any_use(templates.ITERABLES, lambda x: x.item == type_):
                return found
            if found := self.any_use(tables, lambda x: x.key == type_):
                return found
        with self.about("", Type("list", type_)):
            return self.fill("[<item>, <item>]", "(<item>, <item>)")

    def it(self):
        return self.subject[0]

    def same(self):
        return self.value(self.subject[1])

    def item(self):
        return self.value(self.subject[1].item)

    def key(self):
        key = self.subject[1].key
        usual = {INT: "1", TEXT: "'a'"}
        return usual[key] if key in usual and self.chance(0.3) else self.value(key)

    def known_key(self):
        return self.pick(self.key(), f"next(iter({self.it()}))")

    def items(self):
        return self.iterable(self.subject[1].item)

    def keys(self):
        return self.iterable(self.subject[1].key)

    def int(self):
        return self.value(INT)

    def float(self):
        return self.value(FLOAT)

    def number(self):
        return self.value(NUMBER)

    def text(self):
        return self.value(TEXT)

    def index(self):
        return self.fill("«0;0;-1;-1;1;n % 2;total % 3»")

    def count(self):
        return self.fill("«2;3;n % 4;n % 4»")

    def large(self):
        return self.fill("(<int> * 2**62)" if self.overflows else "(<int> * 1000003 % 64)")

    def sized(self):
        return self.any_use(dict.fromkeys(_SIZED, ("<it>",))) or "'abc'"

    def test(self):
        if self.depth > _MAX_DEPTH:
            return "(n > 1)"
        return f"({self.any_use(templates.TESTS, lambda x: ARRAY not in _parts(x, self.node))})"

    def new_node(self):
        name = "Leaf" if self.has_leaves and self.chance(0.4) else "Node"
        return f"{name}({self.item()}, {self.value(self.contents)})"

    def counting_dict(self):
        item = self.subject[1].item
        factory = {"int": "int", "float": "float", "list": "list", "set": "set"}.get(item.kind)
        if item == INT and self.chance(0.5):
            return self.fill("Counter([<key>, <key>])")
        return f"defaultdict({factory})" if factory else self.fill("{<key>: <item>}")

    # Statements.

    def statement(self):
        simple = [self.change] * 4 + [self.assignment] * 3 + [self.new_variable] * 2
        compound = [self.loop, self.branches, self.block_on_value, self.function]
        is_compound = self.chance((0.65, 0.25, 0)[self.nesting])
        return self.pick(*compound if is_compound else simple)() or self.assignment()

    def change(self):
        ordered = {"list": templates.ORDERED_CHANGES}
        found = self.chance(0.25) and self.any_use(ordered, lambda x: x.item in _ORDERED)
        found = found or self.any_use(templates.CHANGES)
        return found and found.split("\n")

    def assignment(self):
        places = [(x, type_) for x, type_ in self.paths() if _is_assignable(x, self.fixed)]
        if not places:
            return ["pass"]
        text, type_ = self.pick(*places)
        if type_.kind in templates.AUGMENTED and self.chance(0.4):
            return [f"{text} {self.use(templates.AUGMENTED, text, type_)}"]
        other = self.pick(*(x for x, own in places if own == type_))
        if other != text and self.chance(0.3):
            return [f"{text}, {other} = {other}, {text}"]
        return [f"{text} = {self.value(type_)}"]

    def new_variable(self):
        type_ = self.pick(*self.paths())[1]
        if type_.kind in templates.ITERABLES and self.chance(0.3):
            type_ = Type("iterator", type_.item)
        elif self.chance(0.15):
            type_ = Type("function", type_, INT)
        if self.chance(0.3):
            type_ = self.container(type_)
        return self.declaration(type_)

    def declaration(self, type_):
        value = self.value(type_)
        return [f"{self.bind(type_)} = {value}"]

    def bind(self, type_):
        self.variables[name := next(self.names)] = type_
        return name

    def bound(self):
        return self.bind(self.subject[1].item)

    def bound_same(self):
        return self.bind(self.subject[1])

    @contextmanager
    def scope(self, *exits):
        outer = dict(self.variables), self.fixed, self.exits, self.nesting
        self.exits, self.nesting = [*self.exits, *exits], min(self.nesting + 1, 2)
        yield
        self.variables, self.fixed, self.exits, self.nesting = outer

    def block(self):
        known = dict(self.variables)
        lines = [line for _ in range(self.pick(1, 1, 2)) for line in self.statement()]
        self.variables = known
        return lines

    def with_blocks(self, text):
        lines = []
        for line in text.split("\n"):
            margin, is_body, _ = line.partition("BODY")
            lines += [margin + own for own in self.block()] if is_body else [line]
        return lines

    def raising(self):
        return self.fill("if <test>: raise «Failure(<int>);KeyError(n);IndexError»", "pass")

    def leaving(self):
        return f"if {self.test()}: {self.pick(*self.exits)}" if self.exits else self.raising()

    def caught(self):
        return self.fill("«Exception;Exception;LookupError;(ValueError, KeyError, IndexError)»")

    def branches(self):
        with self.scope():
            return self.with_blocks(self.fill(*templates.BLOCKS))

    def block_on_value(self):
        with self.scope():
            found = self.any_use(templates.BLOCKS_ON_VALUES)
            return found and self.with_blocks(found)

    def loop(self, *more):
        with self.scope("break", "continue"):
            types = [x for _, own in self.paths() for x in (own.item, own.key) if x]
            types = [x for x in types if x.kind != "iterator"]
            if types and self.chance(0.6):
                items = self.iterable(type_ := self.pick(*types))
            else:
                items, type_ = f"range({self.count()})", INT
            head = f"for {self.bind(type_)} in {items}:"
            body = self.block() + [self.fill(line) for line in more]
            return [head, *indented(body + [self.leaving()] * self.chance(0.25))]

    def function(self):
        """Define a helper or a closure, which may recur or yield, and call it."""
        name, is_inner = next(self.names), self.chance(0.5)
        types = [x for _, x in self.paths() if not _is_code(x) or self.chance(0.3)]
        parameter, result = self.pick(*types), self.pick(*types)
        is_generator = self.chance(0.35)
        type_ = Type("function", Type("iterator", result) if is_generator else result, parameter)
        with self.scope():
            self.exits = ["return"] * is_generator
            if is_inner:
                shared = sorted({self.pick(*self.variables), "total"} - self.fixed - {"shared"})
                self.fixed = set(self.variables) - set(shared)
                body = [f"nonlocal {', '.join(shared)}"] if shared else []
                self.fixed -= {"total"}
            else:
                self.variables, self.fixed = {"n": INT, "total": INT}, set()
                body = ["n = total = depth"]
            head = f"def {name}({self.bind(parameter)}, depth=2):"
            body += self.function_body(name, type_, result)
        self.variables[name] = type_
        self.fixed = self.fixed | {name}
        definition = [head, *indented(body)]
        self.definitions += [] if is_inner else definition
        call = self.use(templates.ITEMS, name, type_)
        return [*definition * is_inner, f"{self.bind(type_.item)} = {call}"]

    def function_body(self, name, type_, result):
        is_generator = type_.item != result
        with self.about(name, Type("function", result, type_.key)):
            self.depth -= 1
            body = self.loop("yield <item>") if is_generator and self.chance(0.6) else self.block()
            if self.chance(0.3):
                body.append(self.fill(f"if depth: {'yield from ' * is_generator}<it>(<key>, 0)"))
            body.append(self.fill("yield <item>" if is_generator else "return <item>"))
            self.depth += 1
        return body


def _is_assignable(text, fixed):
    return text not in fixed and not text.endswith("[1]")


def _is_code(type_):
    """Return whether it holds a function or an iterator, which cannot be returned to Python."""
    return bool(type_) and (type_.kind in ("function", "iterator") or _is_code(type_.item))


def _parts(type_, node):
    """Return the types that `==` compares, for values of this type."""
    return [type_, *_parts(type_.item, node)] if type_.item and type_ != node else [type_]
