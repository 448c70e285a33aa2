#!/bin/sh
# Classifies ten pictures that the model has never seen. TAZZA names the command.
set -eu
cd "$(dirname "$0")/.."
echo "The first ten test pictures of Fashion-MNIST; each file's name is its true class."
echo
echo '$ tazza run examples/fashion/model.onnx examples/fashion/*.png --top 2'
exec "${TAZZA:-build/tazza}" run examples/fashion/model.onnx examples/fashion/*.png --top 2
