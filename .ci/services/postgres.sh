# shellcheck shell=bash
# A throwaway PostgreSQL server on loopback, with a password and TLS, for agent-memory's tests.
# Exports AGENT_MEMORY_POSTGRES_URL and AGENT_MEMORY_POSTGRES_CA.

postgres_bin() {
    local candidate
    for candidate in /usr/lib/postgresql/*/bin "$CI_CACHE/postgres/bin"; do
        if [ -x "$candidate/initdb" ]; then echo "$candidate"; return; fi
    done
    return 1
}

postgres_install() {
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends postgresql openssl
    else
        micromamba create -q -y -p "$CI_CACHE/postgres" -c conda-forge postgresql
    fi
}

postgres_start() {
    local bin dir port password as_server=""
    postgres_bin >/dev/null || postgres_install
    bin=$(postgres_bin)
    dir=$(mktemp -d /tmp/postgres.XXXXXX)
    password=$(openssl rand -hex 16)
    echo "$password" >"$dir/password"

    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test-ca \
        -keyout "$dir/ca.key" -out "$dir/ca.pem" 2>/dev/null
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost \
        -CA "$dir/ca.pem" -CAkey "$dir/ca.key" \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 \
        -keyout "$dir/server.key" -out "$dir/server.pem" 2>/dev/null

    # The server refuses to run as root.
    if [ "$(id -u)" = 0 ]; then
        chown -R nobody "$dir"
        as_server="runuser -u nobody --"
    fi
    on_exit "(cd / && $as_server '$bin/pg_ctl' -s -D '$dir/data' -m immediate stop); rm -rf '$dir'"
    port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
    (
        cd "$dir" || exit
        $as_server "$bin/initdb" -D data -U postgres -A scram-sha-256 --pwfile password \
            -E UTF8 --no-locale --no-sync >/dev/null
        $as_server "$bin/pg_ctl" -s -w -D data -l log start -o "-p $port -c listen_addresses=127.0.0.1 \
            -c unix_socket_directories='' -c max_connections=200 \
            -c ssl=on -c ssl_cert_file=$dir/server.pem -c ssl_key_file=$dir/server.key"
    )
    export AGENT_MEMORY_POSTGRES_URL="postgres://postgres:$password@127.0.0.1:$port/postgres"
    export AGENT_MEMORY_POSTGRES_CA="$dir/ca.pem"
}

postgres_start
