#!/usr/bin/env bash
# Installs the tools with which tests/deploy checks this folder, from conda-forge into .tools. Needs no container engine.
# A tool that cannot be had is named, and the tests that need it skip.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.tools/bin:$PATH"

conda=$(command -v micromamba || command -v mamba || command -v conda || true)

fetch() {
    [[ -n $conda ]] && "$conda" create -q -y -p "$PWD/.tools/$1" --override-channels -c conda-forge "$1" >/dev/null
}

for tool in docker-compose kustomize; do
    if command -v "$tool" >/dev/null; then
        continue
    elif fetch "$tool" || fetch "$tool"; then # twice, for a download that broke off
        mkdir -p .tools/bin
        ln -sf "../$tool/bin/$tool" ".tools/bin/$tool"
    else
        echo "$tool was not installed. Put it on PATH, or run this again with micromamba and conda-forge at hand." >&2
    fi
done
