#!/usr/bin/env bash
# Runs the tests, prints the line coverage of guard/, and fails if it is under 90%.
# Arguments go to CTest. build-coverage/report/index.html shows each line.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source .ci/packages.sh

install_packages "${TEST_PACKAGES[@]}" gcovr
mkdir -p build-coverage/report
find build-coverage -name '*.gcda' -delete
tests/run.sh coverage "$@"
gcovr --filter guard/ --fail-under-line 90 --txt - --html-details build-coverage/report/index.html \
    build-coverage
