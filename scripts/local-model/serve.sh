#!/usr/bin/env bash
# Serves SmolLM2-1.7B-Instruct with llama.cpp on loopback, installing both on the first run.
#
#   serve.sh              serves until interrupted
#   serve.sh COMMAND...   runs the command with LOCAL_MODEL_URL set, then stops the server
#
# Settings: LOCAL_MODEL_DIR (about 6 GB while converting), LOCAL_MODEL_PORT, LOCAL_MODEL_THREADS.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
dir=${LOCAL_MODEL_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/agent-models/local-model}
port=${LOCAL_MODEL_PORT:-18432}
mkdir -p "$dir"

server=$(command -v llama-server || echo "$dir/llama/bin/llama-server")
if [[ ! -x $server ]]; then
    if ! command -v micromamba >/dev/null; then
        echo "Put llama.cpp's llama-server on the PATH, or micromamba to install it with." >&2
        exit 1
    fi
    micromamba create --yes --prefix "$dir/llama" --channel conda-forge llama.cpp >&2
fi

if [[ ! -f $dir/smollm2.gguf ]]; then
    python3 -m venv "$dir/venv"
    "$dir/venv/bin/pip" install --quiet gguf huggingface_hub numpy
    "$dir/venv/bin/python" "$here/to_gguf.py" "$dir/smollm2.gguf"
fi

# The model's own chat template does not show it any tools.
"$server" --model "$dir/smollm2.gguf" --alias smollm2 --host 127.0.0.1 --port "$port" \
    --jinja --chat-template-file "$here/smollm2-tools.jinja" \
    --threads "${LOCAL_MODEL_THREADS:-1}" --ctx-size 4096 --parallel 1 --offline --no-ui \
    >"$dir/server.log" 2>&1 &
pid=$!
trap 'kill "$pid" 2>/dev/null || true' EXIT

until curl --silent --fail --noproxy '*' --max-time 5 "http://127.0.0.1:$port/health" >/dev/null; do
    if ! kill -0 "$pid" 2>/dev/null; then
        tail "$dir/server.log" >&2
        exit 1
    fi
    sleep 1
done

export LOCAL_MODEL_URL=http://127.0.0.1:$port/v1
if (($#)); then
    "$@"
else
    echo "Serving the model smollm2 at $LOCAL_MODEL_URL" >&2
    wait "$pid"
fi
