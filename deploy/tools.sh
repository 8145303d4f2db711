#!/usr/bin/env bash
# Installs the tools with which tests/deploy checks this folder, from conda-forge into .tools. Needs no container engine.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.tools/bin:$PATH"

missing=()
for tool in docker-compose kustomize; do
    command -v "$tool" >/dev/null || missing+=("$tool")
done
((${#missing[@]})) || exit 0

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Put ${missing[*]} on PATH, or install micromamba and run this again." >&2
    exit 1
}
mkdir -p .tools/bin
for tool in "${missing[@]}"; do
    create=("$conda" create -q -y -p "$PWD/.tools/$tool" --override-channels -c conda-forge "$tool")
    "${create[@]}" >/dev/null || "${create[@]}" # once more, for a download that broke off
    ln -sf "../$tool/bin/$tool" ".tools/bin/$tool"
done
