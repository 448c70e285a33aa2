#!/bin/sh
# Names the class of each photo with ResNet-50, which the first run downloads and exports.
# PYTHON needs what export.py does. TAZZA names the command, and MODELS the folder of exports.
set -eu
root=$(dirname "$0")/..
models=${MODELS:-$root/.cache/models}

if [ $# -eq 0 ]; then
    echo "usage: $0 PHOTO..." >&2
    exit 2
fi
if [ ! -f "$models/resnet-50/model.onnx" ]; then
    echo "Exporting microsoft/resnet-50 from Hugging Face (100 MB, once)." >&2
    "${PYTHON:-python3}" "$root/examples/export.py" "$models" resnet-50 >&2
fi
exec "${TAZZA:-$root/build/tazza}" run "$models/resnet-50/model.onnx" -- "$@"
