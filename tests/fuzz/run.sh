#!/usr/bin/env bash
# Builds and runs the libFuzzer targets, each starting from tests/fuzz/seeds/TARGET if that exists.
#
#     tests/fuzz/run.sh                        a short run of each, from a fixed seed
#     tests/fuzz/run.sh SECONDS [TARGET...]    that long for each, or for those named
#
# Timed runs keep what they learn in build-fuzz/corpus. An input that fails is saved in
# build-fuzz/findings, and `build-fuzz/tests/fuzz/fuzz_TARGET FILE` repeats the failure.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source .ci/packages.sh

usage_error() {
    echo "$1. Usage: $0 [SECONDS [TARGET...]]" >&2
    exit 2
}

if (($# == 0)); then
    corpus=$(mktemp -d)
    trap 'rm -rf "$corpus"' EXIT
    limits=(-seed=1 -runs=30000 -max_total_time=10)
else
    [[ $1 =~ ^[1-9][0-9]*$ ]] || usage_error "'$1' is not a number of seconds"
    corpus=build-fuzz/corpus
    limits=(-max_total_time="$1")
    shift
fi

targets=("$@")
if ((${#targets[@]} == 0)); then
    mapfile -t targets < <(basename --suffix=.c tests/fuzz/*.c)
fi
for target in "${targets[@]}"; do
    [[ -f tests/fuzz/$target.c ]] || usage_error "There is no tests/fuzz/$target.c"
done

install_packages "${FUZZ_PACKAGES[@]}"
cmake --preset fuzz --log-level=NOTICE
cmake --build build-fuzz --target "${targets[@]/#/fuzz_}"

status=0
for target in "${targets[@]}"; do
    inputs=("$corpus/$target")
    mkdir -p "${inputs[0]}" build-fuzz/findings
    if [[ -d tests/fuzz/seeds/$target ]]; then
        inputs+=("tests/fuzz/seeds/$target")
    fi
    log=build-fuzz/$target.log
    if "build-fuzz/tests/fuzz/fuzz_$target" "${limits[@]}" -timeout=30 \
        -artifact_prefix="build-fuzz/findings/$target-" "${inputs[@]}" &>"$log"; then
        echo "$target: $(grep --text -w DONE "$log")"
    else
        echo "$target: FAILED"
        grep --text --invert-match '^#[0-9]' "$log"
        status=1
    fi
done
exit "$status"
