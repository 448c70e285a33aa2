#!/bin/sh
# Runs the C and Python tests, and the seeded fuzzing, on a build made with --coverage, without
# outside test data, and fails if they reach too few of the lines of src/, the GPU back ends apart.
set -eu
build=$(realpath "$1")
shift
floor=90
unset TAZZA_SHARED
find "$build" -name '*.gcda' -delete

# Tests link programs with libtazza.a, which here needs the compiler's runtime for counting.
mkdir -p "$build/bin"
printf '#!/bin/sh\nexec %s "$@" -lgcov\n' "$(command -v cc)" >"$build/bin/cc"
chmod +x "$build/bin/cc"

(cd "$build" && ctest --output-on-failure --no-tests=error -j "$JOBS")
export TAZZA_BUILD="$build" PYTHONPATH="$build/python" TAZZA_FUZZ_SEEDS="$build/seeds"
PATH="$build/bin:$PATH" .venv/bin/python -m pytest -q -o pythonpath=tests/fuzz -p record \
    -n "$JOBS" --dist loadfile "$@"
.venv/bin/python tests/fuzz/seeds.py
tests/fuzz/replay.sh "$build" "$TAZZA_FUZZ_SEEDS"

# Threads count without locks, so a count can come out negative; kernels are compiled several times.
.venv/bin/gcovr "$build" -j "$JOBS" --filter src/ --exclude 'src/backends/(gpu|opencl|cuda)/' \
    --gcov-ignore-parse-errors negative_hits.warn_once_per_file --gcov-suspicious-hits-threshold 0 \
    --merge-mode-functions merge-use-line-min --merge-lines --sort uncovered-number \
    --txt "$build/coverage.txt" --print-summary --fail-under-line $floor
echo "The lines that no test reaches are listed in $build/coverage.txt"
