#!/bin/sh
# Puts llama.cpp's server and a tiny model under .tools/, unless they are there. Usage: install.sh PYTHON
set -eu
python=$1
here=$(cd "$(dirname "$0")" && pwd)
tools=$here/../../.tools

if [ ! -x "$tools/llama.cpp/bin/llama-server" ]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "The live tests install llama.cpp from conda-forge. Install micromamba, mamba or conda first." >&2
        exit 1
    }
    "$conda" create --yes --quiet --prefix "$tools/llama.cpp" --override-channels -c conda-forge 'llama.cpp=*=cpu*'
fi

if [ ! -f "$tools/tiny.gguf" ]; then
    "$python" -m venv "$tools/gguf"
    "$tools/gguf/bin/python" -m pip install --quiet --disable-pip-version-check gguf
    "$tools/gguf/bin/python" "$here/tiny_model.py" "$tools/tiny.gguf.part"
    mv "$tools/tiny.gguf.part" "$tools/tiny.gguf"
fi
