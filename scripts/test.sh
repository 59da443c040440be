#!/usr/bin/env bash
# Runs every test: Rust's, then Python's against the wheel as installed in .venv.
# Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh test
cargo test --release --workspace --locked
.venv/bin/python -m pytest "$@"
