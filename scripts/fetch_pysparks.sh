#!/usr/bin/env bash
# Keeps other builds of PySpark for the tests, outside any environment: the older clients, and the
# Python half of the full package. Each is fetched once.
set -euo pipefail

folder=$HOME/.cache/keyfold/pysparks
mkdir -p "$folder"
staging=$(mktemp -d "$folder/.new.XXXXXX")
trap 'rm -rf "$staging"' EXIT

pip() {
  [ -d "$staging/venv" ] || "${PYTHON:-python3}" -m venv "$staging/venv"
  "$staging/venv/bin/python" -m pip --quiet --disable-pip-version-check "$@"
}

for version in 4.0.1 4.1.0 4.2.0; do
  if [ ! -d "$folder/$version" ]; then
    pip install --no-deps --target "$staging/$version" "pyspark-client==$version"
    mv "$staging/$version" "$folder"
  fi
done

if [ ! -d "$folder/full" ]; then
  pip download --no-deps --dest "$staging" pyspark==4.3.0
  pip install --no-deps --target "$staging/full" "py4j==0.10.9.9"
  tar -xzf "$staging/pyspark-4.3.0.tar.gz" -C "$staging" pyspark-4.3.0/pyspark
  mv "$staging/pyspark-4.3.0/pyspark" "$staging/full"
  mv "$staging/full" "$folder"
fi
