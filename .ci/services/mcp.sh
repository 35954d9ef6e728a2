# shellcheck shell=bash
# Installs the official MCP SDKs, on which agent-tools' ignored tests start their own servers.

# mcp_python VARIABLE VERSION [REQUIREMENT...]: exports the path of a Python that has this release of the SDK.
mcp_python() {
    local variable=$1 venv=$CI_CACHE/mcp-$2 requirements="mcp==${*:2}"
    # The marker comes last, so that an install which broke off is done again.
    if [[ $(cat "$venv/installed" 2>/dev/null) != "$requirements" ]]; then
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet "mcp==$2" "${@:3}"
        echo "$requirements" >"$venv/installed"
    fi
    export "$variable=$venv/bin/python"
}

mcp_python MCP_PYTHON 2.4.1
# One release that `server/discover` breaks, and one that answers a lost session with 400. Both need an older pydantic.
mcp_python MCP_PYTHON_1_9 1.9.3 pydantic==2.11.7
mcp_python MCP_PYTHON_1_12 1.12.4 pydantic==2.11.7

export MCP_NODE_FOLDER=$CI_CACHE/mcp-node
mcp_servers=$PWD/agent-tools/tests/servers
mkdir -p "$MCP_NODE_FOLDER"
if ! cmp -s "$mcp_servers/package.json" "$MCP_NODE_FOLDER/installed.json"; then
    cp "$mcp_servers/package.json" "$MCP_NODE_FOLDER/"
    npm install --prefix "$MCP_NODE_FOLDER" --silent --no-audit --no-fund
    cp "$mcp_servers/package.json" "$MCP_NODE_FOLDER/installed.json"
fi
cp "$mcp_servers/mcp_server.mjs" "$MCP_NODE_FOLDER/"
