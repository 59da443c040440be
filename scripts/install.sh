#!/usr/bin/env bash
# Builds keyfold's wheel, and installs it into .venv with the PySpark client and Beam.
# Arguments name dependency groups of pyproject.toml to install too.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
if ! command -v cargo >/dev/null; then
  echo "error: Rust is not installed. Get it from https://rustup.rs" >&2
  exit 1
fi
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "error: keyfold needs Python 3.11 or later. Set PYTHON to one." >&2
  exit 1
fi

[ -x .venv/bin/pip ] || "$python" -m venv .venv
install=(.venv/bin/python -m pip install --quiet --disable-pip-version-check)
"${install[@]}" 'pip>=25.1' # for --group

# pip would run the same build in silence. It reuses this one, which shows its progress.
cargo build --release --workspace --locked
"${install[@]}" '.[spark,beam]' "${@/#/--group=}"
