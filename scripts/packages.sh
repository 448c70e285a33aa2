#!/bin/sh
# Installs the system packages that are missing for some of: build, python, test, lint, small,
# cross (with ARCH set), fashion, fuzz and ci.
# Where it cannot, it says what to install.
set -eu
CC=${CC:-cc}
PYTHON=${PYTHON:-python3}
missing=

need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}

# CC and the flags may each hold several words. Newer releases keep nanopb in a folder of its own.
header() { echo "#include <$1>" | $CC ${CPPFLAGS:-} ${CFLAGS:-} -I/usr/include/nanopb -E -x c -; }

for purpose in "$@"; do
    case $purpose in
    build)
        need build-essential header stdio.h
        need make command -v make
        need cmake cmake --version
        need libnanopb-dev header pb_decode.h
        need libjsmn-dev header jsmn.h
        need libjansson-dev header jansson.h
        need libjpeg-dev header jpeglib.h
        need libpng-dev header png.h
        need zlib1g-dev header zlib.h
        ;;
    python)
        need python3-venv "$PYTHON" -c 'import ensurepip, venv'
        need python3-dev "$PYTHON" -c \
            'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")'
        ;;
    test)
        need libcmocka-dev header cmocka.h
        need g++ c++ --version
        need liblmdb-dev header lmdb.h
        need opencl-c-headers header CL/cl.h
        need ocl-icd-libopencl1 sh -c "/sbin/ldconfig -p | grep libOpenCL.so.1"
        need pocl-opencl-icd test -e /etc/OpenCL/vendors/pocl.icd
        need libopenmpi-dev pkg-config --exists ompi-c
        need openmpi-bin mpirun --version
        need pkg-config pkg-config --version
        need git git --version
        ;;
    fashion) need dataset-fashion-mnist test -d /usr/share/datasets/fashion-mnist ;;
    small) need musl-tools musl-gcc --version ;;
    cross)
        need "gcc-$(echo "$ARCH" | tr _ -)-linux-gnu" "$ARCH-linux-gnu-gcc" --version
        need "libc6-dev-$(echo "$ARCH" | sed 's/aarch64/arm64/; s/x86_64/amd64/')-cross" \
            test -e "/usr/$ARCH-linux-gnu/include/stdio.h"
        need qemu-user "qemu-$ARCH" --version
        ;;
    ci)
        need ccache ccache --version
        need groff-base groff --version
        # Ubuntu has no such package, and there the report's tests are skipped.
        if grep -qsx ID=debian /etc/os-release; then
            need chromium-headless-shell command -v chromium-headless-shell
        fi
        ;;
    fuzz)
        need clang-14 clang-14 --version
        need libclang-rt-14-dev sh -c 'ls "$(clang-14 -print-runtime-dir)"/libclang_rt.fuzzer*'
        ;;
    lint) need clang-tidy-14 clang-tidy-14 --version ;;
    *)
        echo "usage: $0 [build] [python] [test] [lint] [small] [cross] [fashion] [fuzz] [ci]" >&2
        exit 2
        ;;
    esac
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalents of these Debian packages:$missing" >&2
    exit 1
fi
give_up() {
    echo "Some packages are missing. As root, run: apt-get update && apt-get install$missing" >&2
    exit 1
}
sudo=
if [ "$(id -u)" != 0 ]; then
    sudo=$(command -v sudo) || give_up
fi
echo "Installing:$missing" >&2
# One unreachable source fails the update, though the packages may come from another.
$sudo apt-get update -qq || true
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing ||
    give_up
