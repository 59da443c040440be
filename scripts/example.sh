#!/usr/bin/env bash
# Installs keyfold into .venv, and analyses the flights that left New York in 2013.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh example
# PySpark warns about pandas 3 at every start. The example uses no pandas.
PYTHONWARNINGS='ignore:PySpark does not yet fully support pandas' \
  exec .venv/bin/keyfold run examples/flights.py
