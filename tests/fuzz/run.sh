#!/bin/sh
# Runs libFuzzer on each target, or on some: run.sh BUILD SEEDS [SECONDS [TARGET...]]
# The corpora grow in BUILD/corpus, and the input of a fault goes to BUILD/findings.
set -eu
build=$1 seeds=$2 seconds=${3:-900}
shift $(($# < 3 ? $# : 3))
mkdir -p "$build/findings"
for target in ${*:-$(ls "$seeds")}; do
    echo "==== $target"
    mkdir -p "$build/corpus/$target"
    TAZZA_FUZZ_TARGET=$target "$build/tazza_fuzz" -max_total_time="$seconds" -max_len=40000 \
        -verbosity=0 -print_final_stats=1 -artifact_prefix="$build/findings/$target-" \
        "$build/corpus/$target" "$seeds/$target"
done
