#!/usr/bin/env bash
# Builds the wheel, installs it where there is no Rust, and runs Python's tests and the notebook outside the checkout.
# Usage: tests/wheel.sh [CARGO_PROFILE]
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset RACKEM PYTHONPATH

python3 -m venv "$scratch/venv"
pip=("$scratch/venv/bin/pip" --quiet --disable-pip-version-check)
MATURIN_PEP517_ARGS="--profile ${1:-dev}" "${pip[@]}" wheel --no-deps --wheel-dir "$scratch" "$root"

cd "$scratch"
PATH=$scratch/venv/bin:/usr/bin:/bin
"${pip[@]}" install ./rackem-*.whl pytest nbclient ipykernel
cp -R "$root/python/tests" "$root/examples/transports.ipynb" .
rackem --version
pytest --quiet tests
jupyter execute transports.ipynb
grep --quiet NDP slowdown.svg
