"""Makes seeds of the TFLite models that the tests write."""

import copy

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

MOST_ELEMENTS = 256


def packed(model):
    """With every field, since a mutation cannot add one that is absent."""
    builder = flatbuffers.Builder()
    builder.ForceDefaults(True)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def shrink(graph):
    """Cuts the longest axes of large inputs, wherever those sizes are."""
    for index in graph.inputs:
        while np.prod(graph.tensors[index].shape) > MOST_ELEMENTS:
            longest = max(graph.tensors[index].shape)
            if longest <= 16:
                break
            for tensor in graph.tensors:
                if not tensor.buffer:
                    tensor.shape = [3 if size == longest else size for size in tensor.shape]


def opened(model):
    """With a first input of any size."""
    model = copy.deepcopy(model)
    graph = model.subgraphs[0]
    for index in graph.inputs[:1]:
        graph.tensors[index].shapeSignature = [-1] * len(graph.tensors[index].shape)
    return model


def variants(content):
    """Pairs of a model and its kind."""
    model = schema.ModelT.InitFromPackedBuf(bytearray(content))
    shrink(model.subgraphs[0])
    operators = [code.customCode or code.builtinCode for code in model.operatorCodes]
    types = [tensor.type for tensor in model.subgraphs[0].tensors]
    kind = operators, types, len(model.subgraphs[0].inputs)
    yield packed(model), kind
    if not any(types[:1]):
        yield packed(opened(model)), ("open", kind)
