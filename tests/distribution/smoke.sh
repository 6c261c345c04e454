#!/bin/sh
# Usage: smoke.sh REQUIREMENT [arguments of smoke.py]
# Installs a wheel, an sdist or a URL in an empty environment and runs smoke.py there.
# PYTHON chooses the interpreter, and EMULATOR is a command to run it under.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")/smoke.py" "$work"
"${PYTHON:-python3}" -m venv "$work/venv"
"$work/venv/bin/python" -m pip --disable-pip-version-check --quiet install --no-compile "$1"
shift
cd "$work"
${EMULATOR:-} "$work/venv/bin/python" -I smoke.py "$@"
