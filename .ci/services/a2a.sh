# shellcheck shell=bash
# Installs the three official A2A SDKs and starts a server on each, for agent-a2a's ignored tests.

a2a_peers=$PWD/agent-a2a/tests/peers
a2a_cache=$CI_CACHE/a2a
mkdir -p "$a2a_cache/js"

# Each list is copied last, so that an install which broke off is done again.
for a2a_sdk in v1 v03; do
    if ! cmp -s "$a2a_peers/requirements-$a2a_sdk.txt" "$a2a_cache/$a2a_sdk/installed.txt"; then
        python3 -m venv --clear "$a2a_cache/$a2a_sdk"
        "$a2a_cache/$a2a_sdk/bin/pip" install --quiet -r "$a2a_peers/requirements-$a2a_sdk.txt"
        cp "$a2a_peers/requirements-$a2a_sdk.txt" "$a2a_cache/$a2a_sdk/installed.txt"
    fi
done
if ! cmp -s "$a2a_peers/package.json" "$a2a_cache/js/installed.json"; then
    cp "$a2a_peers/package.json" "$a2a_cache/js/"
    npm install --prefix "$a2a_cache/js" --silent --no-audit --no-fund
    cp "$a2a_peers/package.json" "$a2a_cache/js/installed.json"
fi
cp "$a2a_peers/js_v1.mjs" "$a2a_cache/js/"

# a2a_start VARIABLE COMMAND...: runs the command with a free port, and exports its URL once it serves its card.
a2a_start() {
    local variable=$1 log=$a2a_cache/$1.log port
    shift
    port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
    "$@" --sign --token test-token "$port" >"$log" 2>&1 &
    on_exit "kill $! 2>/dev/null || true"
    export "$variable=http://127.0.0.1:$port"
    curl --silent --fail --output /dev/null --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused \
        "http://127.0.0.1:$port/.well-known/agent-card.json" || { cat "$log" >&2; return 1; }
}

export A2A_PYTHON_V1=$a2a_cache/v1/bin/python A2A_PYTHON_V03=$a2a_cache/v03/bin/python
PYTHONDONTWRITEBYTECODE=1 a2a_start A2A_PY_V1_URL "$A2A_PYTHON_V1" "$a2a_peers/py_v1.py" --compat
PYTHONDONTWRITEBYTECODE=1 a2a_start A2A_PY_V03_URL "$A2A_PYTHON_V03" "$a2a_peers/py_v03.py"
a2a_start A2A_JS_URL node "$a2a_cache/js/js_v1.mjs" --compat
