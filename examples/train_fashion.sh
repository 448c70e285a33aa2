#!/bin/sh
# Trains the demo's model from random weights into build/fashion. Further flags go to `tazza train`.
# TAZZA names the command, PYTHON an interpreter that has the package, and DATA Fashion-MNIST.
set -eu
cd "$(dirname "$0")/.."
data=${DATA:-/usr/share/datasets/fashion-mnist}
mkdir -p build/fashion
"${PYTHON:-python3}" examples/fashion_net.py build/fashion/untrained.onnx
set -x
exec "${TAZZA:-build/tazza}" train build/fashion/untrained.onnx \
    --data "$data/train-images-idx3-ubyte.gz" --labels "$data/train-labels-idx1-ubyte.gz" \
    --val-data "$data/t10k-images-idx3-ubyte.gz" --val-labels "$data/t10k-labels-idx1-ubyte.gz" \
    --classes examples/fashion/config.json --preprocessor examples/fashion/preprocessor_config.json \
    --training-mode --optimizer adamw --lr 0.004 --warmup 100 --schedule cosine \
    --epochs 4 --batch 100 --plot build/fashion/loss.svg -o build/fashion/model.onnx "$@"
