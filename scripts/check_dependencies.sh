#!/usr/bin/env bash
# Fails if a crate or a Python package has a licence that keyfold cannot use, or is listed and unused.
# Needs `scripts/install.sh dev`.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$HOME/.cache/keyfold/tools
PATH=$PATH:$tools/bin

# conda-forge has them ready. Compiling them takes some minutes, once.
for tool in cargo-deny@0.19.0 cargo-machete@0.9.1; do
  name=${tool%@*}
  if ! command -v "$name" >/dev/null; then
    mkdir -p "$tools/bin"
    if command -v micromamba >/dev/null &&
      micromamba create --quiet --yes --prefix "$tools/$name" --channel conda-forge "${tool/@/=}"; then
      ln -sf "$tools/$name/bin/$name" "$tools/bin"
    else
      env -u CARGO_TARGET_DIR cargo install --locked --debug --root "$tools" "$tool"
    fi
  fi
done

cargo deny --locked check --hide-inclusion-graph licenses bans sources
cargo machete crates

.venv/bin/pip-licenses >/dev/null
.venv/bin/deptry .
