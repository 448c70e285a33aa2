#!/usr/bin/env bash
# `gpu_check.sh --stage` copies what was built to build-gpu, which can be moved to another machine.
# `gpu_check.sh BACKEND [ARGS of bench/gpu.py]` checks and times a GPU back end from there. It builds
# and fetches nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ $1 == --stage ]]; then
    rm -rf build-gpu
    mkdir build-gpu
    programs=(build/tazza build/tests/test_gpu_kernels build/tests/test_device_tensors)
    cp -rL build/python build/libtazza-{cuda,opencl}.so "${programs[@]}" build-gpu
    # With the libraries that another machine may lack.
    ldd "${programs[@]}" | awk '/lib(cmocka|jansson|jpeg|png)/ {print $3}' | sort -u |
        xargs cp -L -t build-gpu
    exit
fi

backend=$1
shift
[[ $backend == cuda* ]] && environment=.venv-cuda || environment=.venv
python=${GPU_PYTHON:-$environment/bin/python}
if [[ ! -d build-gpu ]] || ! command -v "$python" >/dev/null; then
    echo "build-gpu or $python is missing. With a network, run: make gpu-fetch BACKEND=$backend" >&2
    exit 2
fi

packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
for folder in "$packages"/nvidia/*/lib; do
    TAZZA_CUDA_PATH=${TAZZA_CUDA_PATH:+$TAZZA_CUDA_PATH:}$folder
done
export TAZZA_CUDA_PATH TAZZA_GPU=$backend TAZZA_BUILD=$PWD/build-gpu TAZZA_BACKEND_PATH=$PWD/build-gpu
export PYTHONPATH=$TAZZA_BUILD/python LD_LIBRARY_PATH=$TAZZA_BUILD${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
"$python" -c 'import sys, tazza._device; sys.exit(tazza._device.absence(sys.argv[1]) or 0)' "$backend"

failed=
step() {
    echo "==== $* (after $SECONDS s)"
    "$@" || failed+=$'\n'"    $*"
}
step build-gpu/test_gpu_kernels
step build-gpu/test_device_tensors
step "$python" -m pytest -q -p no:cacheprovider tests/python/test_{gpu,device_tensors}.py
step "$python" bench/gpu.py --backend "$backend" "$@"
[[ $backend != cuda* ]] || step "$python" bench/gpu.py --backend "$backend" --precision bf16 "$@"
echo "==== ${failed:+FAILED after $SECONDS s:}${failed:-all passed after $SECONDS s}"
[[ -z $failed ]]
