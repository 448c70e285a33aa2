"""Building graphs, and editing those that were loaded.

>>> g = Graph()
>>> mask = g.add("Greater", [g.input("x", "float32", ["N", 3]), 0.5], name="compare")
>>> g.output("mask", mask)
>>> mask.dtype, mask.shape
('bool', ('N', 3))
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arguments import encode_name, encode_path, read_model, settings_of
from ._errors import InvalidArgument, InvalidType
from .abstract import Dim, Shape, _dims, _dtype_name, _wrap

__all__ = ["Edge", "Graph", "Node"]

_INT, _FLOAT, _STRING, _TENSOR, _GRAPH, _TYPE, _INTS, _FLOATS, _STRINGS = range(9)
#: The attributes that hold ONNX's number for an element type.
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "stash_type"}


def _bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape")


def _array(value: Any, dtype: Any = None) -> np.ndarray[Any, Any]:
    """Python's own floats become float32, and its integers int64."""
    try:
        array = np.asarray(value, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidType(f"{value!r} is not a tensor ({error})") from error
    if array.dtype.kind == "O" and not all(isinstance(x, (str, bytes)) for x in array.flat):
        raise InvalidType(f"found {value!r}; expected an edge or a tensor")
    is_typed = dtype is not None or hasattr(value, "dtype")
    return array.astype(np.float32) if array.dtype == np.float64 and not is_typed else array


def _type_number(dtype: Any) -> int:
    return _core.dtype_number(_dtype_name(dtype))


def _attribute(name: str, value: Any) -> tuple[int, Any]:
    if name in _TYPE_ATTRIBUTES and isinstance(value, (str, type, np.dtype)):
        return _INT, _type_number(value)
    if isinstance(value, (numbers.Integral, np.bool_)):
        return _INT, int(value)
    if isinstance(value, numbers.Real):
        return _FLOAT, float(value)
    if isinstance(value, (str, bytes)):
        return _STRING, _bytes(value)
    if isinstance(value, Graph):
        return _GRAPH, value._handle
    if isinstance(value, np.ndarray):
        return _TENSOR, value
    if isinstance(value, (list, tuple, range)):
        items: list[Any] = list(value)
        if all(isinstance(item, numbers.Integral) for item in items):
            return _INTS, tuple(map(int, items))
        if all(isinstance(item, numbers.Real) for item in items):
            return _FLOATS, tuple(map(float, items))
        if all(isinstance(item, (str, bytes)) for item in items):
            return _STRINGS, tuple(map(_bytes, items))
    raise InvalidType(
        f"attribute {name}: found {value!r}; expected a number, a string, a list of either, "
        "an array or a Graph"
    )


class _Part:
    __slots__ = ("_address", "graph")

    def __init__(self, graph: Graph, address: int) -> None:
        self.graph = graph
        self._address = address

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Part) and self._address == other._address

    def __hash__(self) -> int:
        return hash(self._address)

    def __reduce__(self) -> Any:
        raise InvalidType(f"{self!r} cannot be copied apart from its graph")


class Edge(_Part):
    """An input, a constant or an output of a node. Any number of nodes may read it."""

    __slots__ = ()

    @property
    def name(self) -> str | None:
        return _core.graph_edge(self._address)[0]

    @name.setter
    def name(self, name: str) -> None:
        _core.graph_edit(self.graph._handle, "rename", self._address, 0, encode_name(name))

    @property
    def producer(self) -> Node | None:
        address = _core.graph_edge(self._address)[1]
        return Node(self.graph, address) if address else None

    @property
    def readers(self) -> list[Node]:
        found = _core.graph_list(self.graph._handle, "readers", self._address)
        return [Node(self.graph, address) for address, _ in found]

    @property
    def constant(self) -> np.ndarray[Any, Any] | None:
        """A copy of its value, if it is a constant."""
        return _core.graph_edge_constant(self._address)

    @property
    def abstract(self) -> Any:
        """All that inference finds, as a value of `tazza.abstract`."""
        return _wrap(_core.graph_infer(self.graph._handle, self._address))

    @property
    def dtype(self) -> str | None:
        return getattr(self.abstract, "dtype", None)

    @property
    def shape(self) -> Shape | None:
        return getattr(self.abstract, "shape", None)

    def __repr__(self) -> str:
        return f"Edge({self.name!r})" if self.name else f"Edge(of {self.producer or 'a constant'})"


class Node(_Part):
    """A layer: an operator with its attributes, inputs and outputs."""

    __slots__ = ()

    def _edges(self, side: int) -> list[Edge | None]:
        addresses = _core.graph_node(self._address)[2:][side]
        return [Edge(self.graph, address) if address else None for address in addresses]

    @property
    def op(self) -> str:
        return _core.graph_node(self._address)[0]

    @property
    def name(self) -> str | None:
        return _core.graph_node(self._address)[1]

    @property
    def inputs(self) -> list[Edge | None]:
        return self._edges(0)

    @property
    def outputs(self) -> list[Edge | None]:
        return self._edges(1)

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy, of subgraphs too. `set` changes them."""
        found = _core.graph_attributes(self.graph._handle, self._address)
        return {name: Graph._of(value) if kind == _GRAPH else value for name, kind, value in found}

    def set(self, /, **attributes: Any) -> None:
        """Adds or replaces attributes, and removes those that are None."""
        handle = self.graph._handle
        for name, value in attributes.items():
            if value is None:
                _core.graph_edit(handle, "remove_attribute", self._address, 0, encode_name(name))
            else:
                kind, plain = _attribute(name, value)
                _core.graph_set_attribute(handle, self._address, encode_name(name), kind, plain)

    def __repr__(self) -> str:
        return f"Node({self.op}, {self.name!r})" if self.name else f"Node({self.op})"


class Graph:
    """A graph that can be edited. Pass it to `InferenceSession` to run it.

    Wherever an edge is expected, the name of one will do, and an array, number or list of numbers
    becomes a constant.
    """

    def __init__(self) -> None:
        self._handle = _core.graph_create(None)

    @classmethod
    def _of(cls, handle: _core.Graph) -> Graph:
        graph = object.__new__(cls)
        graph._handle = handle
        return graph

    @classmethod
    def load(
        cls, path_or_bytes: Any, *, weights: Any = None, signature: str | None = None
    ) -> Graph:
        """The graph of a model of any format, in the operators of `tazza ops`.

        The keywords are those of `InferenceSession`.
        """
        settings = settings_of(weights=weights, signature=signature)
        return cls._of(_core.graph_create(read_model(path_or_bytes, settings)))

    def clone(self) -> Graph:
        return self._of(_core.graph_create(self._handle))

    __copy__ = clone

    def __deepcopy__(self, memo: object) -> Graph:
        return self.clone()

    def _tazza_model(self) -> _core.Model:
        return _core.graph_build(self._handle)

    def save(self, path: Any) -> None:
        """Validates the graph, and writes it as ONNX."""
        _core.save_model(self._tazza_model(), encode_path(path))

    def validate(self, *, infer: bool = True) -> None:
        """Raises an error that names the first faulty node.

        With `infer=False`, shapes are only validated: every node's outputs must be declared.
        """
        _core.graph_validate(self._handle, infer)

    def differentiate(self, y: Edge | str, wrt: Edge | str | Iterable[Edge | str]) -> Graph:
        """A copy with an output "NAME_grad" for each named edge: the gradient of the sum of `y`."""
        edges = tuple(map(self._edge, [wrt] if isinstance(wrt, Edge | str) else wrt))
        return self._of(_core.graph_differentiate(self._handle, self._edge(y), edges))

    # Adding

    def input(
        self,
        name: str,
        dtype: Any = None,
        shape: Iterable[Dim] | None = None,
        *,
        scale: Any = None,
        zero_point: Any = 0,
        axis: int = 1,
    ) -> Edge:
        """A size is a number, a symbol or None.

        With a `scale` the input is quantised, per tensor or along `axis`, and the edge that is
        returned has the real values that its integers stand for.
        """
        edge = self._declare(0, encode_name(name), dtype, shape)
        return self._convert("DequantizeLinear", edge, dtype, scale, zero_point, axis)

    def constant(
        self,
        value: Any,
        name: str | None = None,
        *,
        dtype: Any = None,
        scale: Any = None,
        zero_point: Any = 0,
        axis: int = 0,
    ) -> Edge:
        """Copies the value. With a `scale` it is quantised, as for `input`."""
        array = _array(value, dtype)
        encoded = None if name is None else encode_name(name)
        edge = Edge(self, _core.graph_constant(self._handle, encoded, array))
        return self._convert("DequantizeLinear", edge, array.dtype, scale, zero_point, axis)

    def add(
        self,
        op: str,
        inputs: Any = (),
        *,
        name: str | None = None,
        outputs: int | Sequence[str] = 1,
        captures: Iterable[Any] = (),
        **attributes: Any,
    ) -> Any:
        """Adds a node, and returns its output, or a tuple of them if it has not exactly one.

        An input is None if it is absent, or is to be connected later. `outputs` is a count or a
        list of names. `captures` go to the last inputs of each of the node's subgraphs.
        """
        given = inputs if isinstance(inputs, (list, tuple)) else [inputs]
        addresses = tuple(0 if item is None else self._edge(item) for item in given)
        names = [outputs] if isinstance(outputs, str) else outputs
        count = len(names) if isinstance(names, Sequence) else names
        if not isinstance(count, numbers.Integral) or not 0 <= count < 2**31:
            raise InvalidArgument(f"outputs: found {outputs!r}; expected a count or names")
        encoded = None if name is None else encode_name(name)
        node = Node(self, _core.graph_add(self._handle, encode_name(op), encoded, addresses, count))
        edges = [Edge(self, address) for address in _core.graph_node(node._address)[3]]
        try:
            node.set(**attributes)
            for item in captures:
                _core.graph_edit(self._handle, "capture", node._address, self._edge(item))
            for edge, text in zip(
                edges, names if isinstance(names, Sequence) else (), strict=False
            ):
                edge.name = text
        except BaseException:
            self.remove(node)
            raise
        return edges[0] if count == 1 else tuple(edges)

    def output(
        self,
        name: str,
        edge: Any = None,
        dtype: Any = None,
        shape: Iterable[Dim] | None = None,
        *,
        scale: Any = None,
        zero_point: Any = 0,
        axis: int = 1,
    ) -> None:
        """Makes an edge, by default that of this name, an output. `dtype` and `shape` declare it.

        With a `scale`, real values are quantised to `dtype`.
        """
        result = Edge(self, self._edge(name if edge is None else edge))
        result = self._convert("QuantizeLinear", result, dtype, scale, zero_point, axis)
        _core.graph_edit(self._handle, "add_output", result._address, 0, encode_name(name))
        if dtype is not None or shape is not None:
            self.declare(result, dtype, shape)

    def declare(self, edge: Any, dtype: Any = None, shape: Iterable[Dim] | None = None) -> Edge:
        """States an edge's type and shape, for `validate` to check, or changes an input's."""
        return self._declare(self._edge(edge), None, dtype, shape)

    def _declare(
        self, address: int, name: bytes | None, dtype: Any, shape: Iterable[Dim] | None
    ) -> Edge:
        type_name = None if dtype is None else _dtype_name(dtype)
        dims = None if shape is None else _dims(shape)
        return Edge(self, _core.graph_declare(self._handle, address, name, type_name, dims))

    def _convert(self, op: str, edge: Edge, dtype: Any, scale: Any, zero: Any, axis: int) -> Edge:
        if scale is None:
            if np.any(zero):
                raise InvalidArgument("a zero_point needs a scale")
            return edge
        if dtype is None:
            raise InvalidArgument("a scale needs the dtype of the integers")
        scales = _array(scale, np.float32)
        zeros = _array(np.asarray(zero).tolist(), _core.numpy_dtype(_type_number(dtype)))
        zeros = np.full(scales.shape, zeros) if not zeros.ndim else zeros
        made: Edge = self.add(op, [edge, scales, zeros], axis=axis if scales.ndim else None)
        return made

    # Visiting

    @property
    def nodes(self) -> list[Node]:
        """In the order in which they were added, and after `validate` in running order."""
        return [Node(self, address) for address, _ in _core.graph_list(self._handle, "nodes")]

    @property
    def inputs(self) -> list[Edge]:
        return [Edge(self, address) for address, _ in _core.graph_list(self._handle, "inputs")]

    @property
    def outputs(self) -> dict[str, Edge]:
        found = _core.graph_list(self._handle, "outputs")
        return {name or f"output {i}": Edge(self, at) for i, (at, name) in enumerate(found)}

    def node(self, name: str) -> Node:
        if address := _core.graph_find(self._handle, encode_name(name), True):
            return Node(self, address)
        raise InvalidArgument(f"the graph has no node {name!r}")

    def edge(self, name: str) -> Edge:
        """The output or edge of that name, or else the first output of the node of that name."""
        if address := _core.graph_find(self._handle, encode_name(name), False):
            return Edge(self, address)
        raise InvalidArgument(f"the graph has no edge or node {name!r}")

    def _edge(self, item: Any) -> int:
        if isinstance(item, str):
            item = self.edge(item)
        return (item if isinstance(item, Edge) else self.constant(item))._address

    def _node(self, item: Node | Edge | str) -> int:
        node = item.producer if isinstance(item, Edge) else item
        node = self.node(node) if isinstance(node, str) else node
        if not isinstance(node, Node):
            raise InvalidType(f"found {item!r}; expected a node, its name or one of its outputs")
        return node._address

    # Editing

    def connect(self, node: Node | Edge | str, index: int, edge: Any) -> None:
        """Sets an input of a node, or disconnects it if `edge` is None."""
        if not isinstance(index, numbers.Integral) or not 0 <= index < 2**31:
            raise InvalidArgument(f"found {index!r}; expected the position of an input")
        source = 0 if edge is None else self._edge(edge)
        _core.graph_edit(self._handle, "connect", self._node(node), source, None, index)

    def replace(self, old: Edge | str, new: Any) -> None:
        """Makes all that reads `old` read `new`, except the nodes that `new` is computed from."""
        _core.graph_edit(self._handle, "replace", self._edge(old), self._edge(new))

    def remove(self, node: Node | Edge | str) -> None:
        """Whatever still reads the node's outputs is then unconnected."""
        _core.graph_edit(self._handle, "remove", self._node(node))

    def remove_output(self, name: str) -> None:
        _core.graph_edit(self._handle, "remove_output", 0, 0, encode_name(name))

    def prune(self) -> None:
        """Removes the nodes and inputs that no output needs."""
        _core.graph_edit(self._handle, "prune")

    def __repr__(self) -> str:
        inputs = [edge.name for edge in self.inputs]
        return f"Graph({inputs} -> {list(self.outputs)}, {len(self.nodes)} nodes)"
