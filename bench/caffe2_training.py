"""Training nets for caffe2.py: each runs forward, backward and the update on one fixed batch."""

import numpy as np

from tazza.caffe2 import brew, core, model_helper, optimizer, workspace


def classify(model, random, logits, batch):
    labels = model.param_init_net.Const(random.integers(0, 10, batch), "labels", np.int32)
    model.AddGradientOperators([model.net.SoftmaxWithLoss([logits, labels], ["p", "loss"])[1]])


def pictures(model, random, *shape):
    x = model.param_init_net.Const(random.standard_normal(shape), "data")
    return model.net.StopGradient(x, x)


def lenet(model, random):
    """Batch 64, SGD with momentum."""
    x = pictures(model, random, 64, 1, 28, 28)
    for n, widths in enumerate([(1, 20), (20, 50)]):
        x = brew.conv(model, x, f"conv{n}", *widths, kernel=5)
        x = brew.relu(model, brew.max_pool(model, x, f"pool{n}", kernel=2, stride=2), f"relu{n}")
    x = brew.relu(model, brew.fc(model, x, "hidden", 800, 500), "hidden")
    classify(model, random, brew.fc(model, x, "logits", 500, 10), 64)
    optimizer.build_sgd(model, 0.01, momentum=0.9)


def resnet20(model, random):
    """CIFAR's residual net, batch 32, SGD with momentum and weight decay."""

    def layer(x, name, before, after, kernel=3):
        stride = 2 if after == 2 * before else 1
        x = brew.conv(
            model, x, name, before, after, kernel, pad=kernel // 2, stride=stride, no_bias=1
        )
        return brew.spatial_bn(model, x, f"{name}_bn", after, is_test=False)

    x, before = pictures(model, random, 32, 3, 32, 32), 16
    x = brew.relu(model, layer(x, "stem", 3, 16), "stem_bn")
    for n, width in enumerate(np.repeat([16, 32, 64], 3).tolist()):
        y = brew.relu(model, layer(x, f"a{n}", before, width), f"a{n}_bn")
        y = layer(y, f"b{n}", width, width)
        x = x if before == width else layer(x, f"c{n}", before, width, kernel=1)
        x, before = brew.relu(model, brew.sum(model, [y, x], f"sum{n}"), f"sum{n}"), width
    x = brew.average_pool(model, x, "pool", global_pooling=True)
    classify(model, random, brew.fc(model, x, "logits", 64, 10), 32)
    optimizer.add_weight_decay(model, 1e-4)
    optimizer.build_sgd(model, 0.01, momentum=0.9)


def perceptron(model, random):
    """784, 1024, 1024 and 10 wide, batch 128, Adam."""
    x = pictures(model, random, 128, 784)
    for n, before in enumerate([784, 1024]):
        x = brew.relu(model, brew.fc(model, x, f"fc{n}", before, 1024), f"fc{n}")
    classify(model, random, brew.fc(model, x, "logits", 1024, 10), 128)
    optimizer.build_adam(model, 1e-5)


def ranker(model, random):
    """Four tables of 50,000 by 32 with bags of 20, batch 256, sparse and dense Adagrad."""
    init, bags = model.param_init_net, []
    lengths = init.Const(np.full(256, 20), "lengths", np.int32)
    for n in range(4):
        table = init.UniformFill([], f"table{n}", shape=[50_000, 32], min=-0.1, max=0.1)
        model.AddParameter(table)
        picks = init.Const(random.integers(0, 50_000, 256 * 20), f"picks{n}")
        bags.append(model.net.SparseLengthsSum([table, picks, lengths], f"bag{n}"))
    x = model.net.Concat(bags, ["bags", "widths"], axis=1)[0]
    x = brew.relu(model, brew.fc(model, x, "hidden", 128, 256), "hidden")
    classify(model, random, brew.fc(model, x, "logits", 256, 10), 256)
    optimizer.build_adagrad(model, 1e-3, epsilon=1e-2)


def training_nets(name, random):
    """The init net, with its random draws written out so that every engine starts alike; and the
    training net, whose loss is the blob "loss"."""
    model = model_helper.ModelHelper(name)
    globals()[name](model, random)
    workspace.ResetWorkspace()
    workspace.RunNetOnce(model.param_init_net)
    init = core.Net("init")
    for op in model.param_init_net.Proto().op:
        if op.type in ("XavierFill", "UniformFill"):
            init.Const(workspace.FetchBlob(op.output[0]), op.output[0])
        else:
            init.extend_ops([op])
    workspace.ResetWorkspace()
    return init.Proto(), model.net.Proto()
