#!/bin/sh
# Installs sobervoice into .venv with the tested library versions. Usage: scripts/install.sh [EXTRAS], such as serve or dev.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
version=$(cat "$root/.python-version")
cd "$root"

if "python$version" -c "import ensurepip" 2>/dev/null; then
    "python$version" -m venv .venv
else
    # uv finds or downloads that Python. Outside the checkout, pyenv does not refuse python3 for the missing version.
    bootstrap_directory=$(mktemp -d)
    trap 'rm -rf "$bootstrap_directory"' EXIT
    (cd / && python3 -m venv "$bootstrap_directory")
    "$bootstrap_directory/bin/pip" install -q uv
    "$bootstrap_directory/bin/uv" venv -q --system-certs --seed --allow-existing --python "$version" .venv
fi
.venv/bin/pip install -q -c constraints.txt -e ".${1:+[$1]}"

if [ "${1:-}" = dev ] && command -v npm >/dev/null; then
    for directory in . examples/javascript; do
        npm install --prefix "$directory" --ignore-scripts --no-package-lock --no-audit --no-fund --silent
    done
fi
