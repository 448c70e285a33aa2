"""Write the demo's classifier, with random weights, for `tazza train`.

python examples/fashion_net.py untrained.onnx
"""

import sys

import numpy as np

from tazza.graph import Edge, Graph

SIDE, CLASSES, HIDDEN = 28, 10, 48
FILTERS = [16, 32]


def build() -> Graph:
    rng = np.random.default_rng(0)
    g = Graph()

    def weight(name: str, values: np.ndarray) -> Edge:
        return g.constant(values.astype(np.float32), name)

    def random_weight(name: str, *shape: int) -> Edge:
        bound = np.prod(shape[1:]) ** -0.5
        return weight(f"{name}.weight", rng.uniform(-bound, bound, shape))

    def block(x: Edge, number: int, channels: int, filters: int) -> Edge:
        conv, norm = f"conv{number}", f"norm{number}"
        x = g.add(
            "Conv", [x, random_weight(conv, filters, channels, 3, 3)], name=conv, pads=[1] * 4
        )
        parts = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
        state = [weight(f"{norm}.{part}", np.full(filters, first)) for part, first in parts.items()]
        x = g.add("Relu", [g.add("BatchNormalization", [x, *state], name=norm)])
        return g.add("MaxPool", [x], kernel_shape=[2, 2], strides=[2, 2])

    def dense(x: Edge, name: str, inputs: int, outputs: int) -> Edge:
        operands = [
            x,
            random_weight(name, outputs, inputs),
            weight(f"{name}.bias", np.zeros(outputs)),
        ]
        return g.add("Gemm", operands, name=name, transB=1)

    x = g.input("pixel_values", "float32", ["batch", 1, SIDE, SIDE])
    x = block(block(x, 1, 1, FILTERS[0]), 2, *FILTERS)
    x = dense(g.add("Flatten", [x]), "hidden", FILTERS[1] * (SIDE // 4) ** 2, HIDDEN)
    g.output("logits", dense(g.add("Relu", [x]), "head", HIDDEN, CLASSES))
    return g


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build().save(sys.argv[1])
