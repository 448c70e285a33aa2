#!/bin/sh
# Trains the demo's model from random weights. Further flags go to `tazza train`.
# TAZZA names the command, PYTHON an interpreter that has the package, DATA the folder of
# Fashion-MNIST, and OUT that of the results.
set -eu
cd "$(dirname "$0")/.."
data=${DATA:-/usr/share/datasets/fashion-mnist}
out=${OUT:-build/fashion}
mkdir -p "$out"
"${PYTHON:-python3}" examples/fashion_net.py "$out/untrained.onnx"
set -x
exec "${TAZZA:-build/tazza}" train "$out/untrained.onnx" \
    --data "$data/train-images-idx3-ubyte.gz" --labels "$data/train-labels-idx1-ubyte.gz" \
    --val-data "$data/t10k-images-idx3-ubyte.gz" --val-labels "$data/t10k-labels-idx1-ubyte.gz" \
    --classes examples/fashion/config.json --preprocessor examples/fashion/preprocessor_config.json \
    --training-mode --optimizer adamw --lr 0.004 --warmup 100 --schedule cosine \
    --epochs 4 --batch 100 --plot "$out/loss.svg" -o "$out/model.onnx" "$@"
