"""Small MindIR models: the stored ones, cut down to what each of their results needs."""

import gzip
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "mindir"
GRAPH, FUNCTION, PRIMITIVE = 7, 8, 12
NODE, PARAMETER, INPUT, OUTPUT = 1, 3, 5, 6


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def decode(message):
    """Pairs of a field's number and its bytes, or its integer, or a tuple with its fixed bytes."""
    fields, at = [], 0

    def number():
        nonlocal at
        value = shift = 0
        while True:
            value, shift, at = value | (message[at] & 127) << shift, shift + 7, at + 1
            if message[at - 1] < 128:
                return value

    while at < len(message):
        key, wire = divmod(number(), 8)
        if wire == 0:
            fields.append((key, number()))
            continue
        size = number() if wire == 2 else 4 if wire == 5 else 8
        value, at = message[at : at + size], at + size
        fields.append((key, value if wire == 2 else (value,)))
    return fields


def encode(fields):
    def one(key, value):
        if isinstance(value, int):
            return varint(key << 3) + varint(value)
        if isinstance(value, tuple):
            return varint(key << 3 | (5 if len(value[0]) == 4 else 1)) + value[0]
        return varint(key << 3 | 2) + varint(len(value)) + value

    return b"".join(one(*field) for field in fields)


def get(fields, key):
    return [value for found, value in fields if found == key]


def loosened(abstract):
    """With open sizes, so that a mutation that changes a shape is not refused for that."""

    def change(key, value):
        if key == 12:
            return encode((k, 2**64 - 1 if k == 1 else v) for k, v in decode(value) if k <= 2)
        return loosened(value) if key == 17 else value

    return encode((key, change(key, value)) for key, value in decode(abstract))


class Program:
    NAME_FIELDS = ((NODE, 2), (PARAMETER, 7), (INPUT, 1))

    def __init__(self, content):
        model = decode(content)
        self.header = [field for field in model if field[0] in (1, 2)]
        self.graphs = [decode(graph) for graph in get(model, GRAPH) + get(model, FUNCTION)]
        self.primitives = {get(p, 1)[0]: p for p in map(decode, get(model, PRIMITIVE))}
        self.parts = [list(self.parts_of(graph)) for graph in self.graphs]
        self.needs = {}
        for index, (graph, parts) in enumerate(zip(self.graphs, self.parts, strict=True)):
            for key, name, part in parts:
                self.needs[name] = self.mentions(part) if key == NODE else []
            if index:
                self.needs[get(graph, 2)[0]] = [name for _, name, _ in parts] + [self.result(graph)]

    def parts_of(self, graph):
        for key, name_field in self.NAME_FIELDS:
            for part in map(decode, get(graph, key)):
                yield key, get(part, name_field)[0], part

    def result(self, graph):
        return get(decode(get(graph, OUTPUT)[0]), 1)[0]

    def mentions(self, node):
        return [get(node, 4)[0].removeprefix(b"REF::"), *get(node, 1)]

    def kind(self, name):
        return get(self.primitives[name], 2)[0] if name in self.primitives else None

    def results(self):
        """The items of a tuple that the model gives, or else what it gives."""
        name = self.result(self.graphs[0])
        while self.needs[name] and self.kind(self.needs[name][0]) == b"Depend":
            name = self.needs[name][1]
        callee, *items = self.needs[name] or [None]
        return items if self.kind(callee) == b"MakeTuple" else [self.result(self.graphs[0])]

    def needed(self, result):
        """A short name for each that it depends on."""
        names, pending = {}, [result]
        while pending:
            name = pending.pop()
            if name not in names and (name in self.needs or name in self.primitives):
                names[name] = b"%x" % len(names)
                pending += self.needs.get(name, [])
        return names

    def node(self, fields, names):
        for key, value in fields:
            if key in (1, 2):
                yield key, names[value]
            elif key == 4:
                yield key, b"REF::" + names[value[5:]] if value.startswith(b"REF::") else value
            elif key == 5:
                yield key, loosened(value) if get(decode(value), 1) == [b"shape"] else value

    def graph(self, index, names, result):
        name_field = dict(self.NAME_FIELDS)
        fields = [(2, names[get(self.graphs[index], 2)[0]] if index else b"main")]
        for key, name, part in self.parts[index]:
            if name in names:
                renamed = ((k, names[v] if k == name_field[key] else v) for k, v in part)
                fields.append((key, encode(self.node(part, names) if key == NODE else renamed)))
        return encode([*fields, (OUTPUT, encode([(1, names[result])]))])

    def cut(self, result):
        """The model, and the kinds of its primitives."""
        names = self.needed(result)
        fields = [*self.header, (GRAPH, self.graph(0, names, result))]
        for index, graph in enumerate(self.graphs[1:], 1):
            if get(graph, 2)[0] in names:
                fields.append((FUNCTION, self.graph(index, names, self.result(graph))))
        used = [name for name in names if name in self.primitives]
        for name in used:
            rest = [(k, v) for k, v in self.primitives[name] if k == 2 or (k == 3 and is_read(v))]
            fields.append((PRIMITIVE, encode([(1, names[name]), *rest])))
        return encode(fields), sorted(map(self.kind, used))


def is_read(attribute):
    name = get(decode(attribute), 1)[0]
    return not name.endswith((b"_names", b"_target")) and not name.startswith(b"side_effect")


def models():
    """Pairs of a model and its kind."""
    for path in sorted(FOLDER.glob("*/*.mindir*")):
        content = path.read_bytes()
        program = Program(gzip.decompress(content) if path.suffix == ".gz" else content)
        for result in program.results():
            content, kinds = program.cut(result)
            yield content, (kinds, len(content))
