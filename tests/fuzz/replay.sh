#!/bin/sh
# Runs every target on its seeds and on a fixed series of mutations: replay.sh BUILD SEEDS
# The input of a fault goes to BUILD/findings.
set -eu
export TAZZA_FUZZ_FINDINGS="$1/findings"
mkdir -p "$TAZZA_FUZZ_FINDINGS"
status=0
for run in onnx:6000 caffe2:1500 caffe2_text:1000 minidb:1000 tflite:1500 mindir:500 ckpt:500 \
    npy:2000 safetensors:2000 idx:1000; do
    "$1/tazza_replay" "${run%:*}" "${run#*:}" 1 "$2/${run%:*}" || status=1
done
exit $status
