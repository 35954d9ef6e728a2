# shellcheck shell=bash
# Installs the official MCP Python SDK, on which agent-tools' ignored tests start their own servers.

mcp_version=2.4.1
mcp_venv=$CI_CACHE/mcp-$mcp_version

# The marker comes last, so that an install which broke off is done again.
if [[ ! -e $mcp_venv/installed ]]; then
    python3 -m venv --clear "$mcp_venv"
    "$mcp_venv/bin/pip" install --quiet "mcp==$mcp_version"
    touch "$mcp_venv/installed"
fi
export MCP_PYTHON=$mcp_venv/bin/python
