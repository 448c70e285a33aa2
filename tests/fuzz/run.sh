#!/bin/sh
# Fuzzes each of some targets for SECONDS: run.sh BUILD SECONDS [TARGET...]
# The corpora grow in BUILD/corpus, and a fault's input goes to BUILD/findings.
set -eu
build=$1 seconds=$2
shift 2
[ $# != 0 ] || set -- $(ls build/seeds)
mkdir -p "$build/findings"
for target in "$@"; do
    mkdir -p "$build/corpus/$target"
    TAZZA_FUZZ_TARGET=$target "$build/tazza_fuzz" -max_total_time="$seconds" -max_len=40000 \
        -verbosity=0 -print_final_stats=1 -artifact_prefix="$build/findings/$target-" \
        "$build/corpus/$target" "build/seeds/$target"
done
