# shellcheck shell=bash
# Throwaway PostgreSQL servers on loopback, with a password and TLS, for agent-memory's tests. Exports:
#
#   AGENT_MEMORY_POSTGRES_URL              the main server, whose certificate names only 127.0.0.1
#   AGENT_MEMORY_POSTGRES_CERTIFICATES     a folder: ca.pem signed the servers' and client.pem, other.pem signed nothing
#   AGENT_MEMORY_POSTGRES_SELF_SIGNED_URL  a server that shows self-signed.pem, and takes only TLS
#   AGENT_MEMORY_POSTGRES_X509_V1_URL      a server whose certificate has no extensions, as in PostgreSQL's manual
#   AGENT_MEMORY_PGBOUNCER_URL             the main server through PgBouncer, in transaction mode

postgres_tool() {
    local folder
    for folder in /usr/lib/postgresql/*/bin /usr/{,local/}{,s}bin "$CI_CACHE/postgresql/bin"; do
        if [ -x "$folder/$1" ]; then echo "$folder/$1"; return; fi
    done
    return 1
}

postgres_install() {
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$1" openssl
    elif [ "$1" = postgresql ]; then
        micromamba create -q -y -p "$CI_CACHE/postgresql" -c conda-forge postgresql
    else
        echo "Install $1 with your system's package manager: conda-forge does not have it." >&2
        return 1
    fi
}

postgres_free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# What the servers keep of this password: SCRAM with one round. The usual 4,096 take a debug build a
# fifth of a second for each connection.
postgres_verifier() {
    python3 - "$1" <<'PYTHON'
import base64, hashlib, hmac, os, sys

salt = os.urandom(16)
salted = hashlib.pbkdf2_hmac("sha256", sys.argv[1].encode(), salt, 1)
client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
parts = (base64.b64encode(part).decode() for part in (salt, hashlib.sha256(client).digest(), server))
print("SCRAM-SHA-256$1:{}${}:{}".format(*parts))
PYTHON
}

# NAME COMMON_NAME [OPTION...]
postgres_certificate() {
    openssl req -newkey rsa:2048 -nodes -subj "/CN=$2" -keyout "$1.key" -out "$1.pem" "${@:3}" 2>/dev/null
}

postgres_certificates() {
    local by_ca=(-days 2 -CA ca.pem -CAkey ca.key) name
    postgres_certificate ca test-ca -x509 -days 2
    postgres_certificate other other-ca -x509 -days 2
    postgres_certificate self-signed localhost -x509 -days 2
    postgres_certificate main db.test -x509 "${by_ca[@]}" \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
    postgres_certificate x509-v1 localhost -new
    postgres_certificate client certified -new
    for name in x509-v1 client; do
        openssl x509 -req -in "$name.pem" -out "$name.signed" "${by_ca[@]}" 2>/dev/null
        mv "$name.signed" "$name.pem"
    done
}

# Starts a server with the certificate NAME and these lines of pg_hba.conf, and sets `port`.
postgres_serve() {
    local name=$1
    port=$(postgres_free_port)
    $as_server cp -r template "$name"
    printf '%s\n' "${@:2}" >"$name/pg_hba.conf"
    on_exit "(cd / && $as_server '$bin/pg_ctl' -s -D '$dir/$name' -m immediate stop)"
    $as_server "$bin/pg_ctl" -s -w -D "$name" -l "$name.log" start -o "-p $port -c listen_addresses=127.0.0.1 \
        -c unix_socket_directories='' -c max_connections=200 -c ssl=on -c ssl_ca_file=$dir/ca.pem \
        -c ssl_cert_file=$dir/$name.pem -c ssl_key_file=$dir/$name.key"
}

# Starts PgBouncer in front of the server at `port`, and sets `port` to its own.
postgres_bounce() {
    local server=$port
    port=$(postgres_free_port)
    echo "\"postgres\" \"$(cat password)\"" >users
    cat >pgbouncer.ini <<INI
[databases]
postgres = host=127.0.0.1 port=$server
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $dir/users
pool_mode = transaction
default_pool_size = 3
logfile = $dir/pgbouncer.log
pidfile = $dir/pgbouncer.pid
INI
    on_exit "kill \$(cat '$dir/pgbouncer.pid')"
    $as_server "$(postgres_tool pgbouncer)" --quiet --daemon pgbouncer.ini
}

postgres_start() {
    local bin dir port password account as_server="" by_password="all all 127.0.0.1/32 scram-sha-256"
    postgres_tool initdb >/dev/null || postgres_install postgresql
    postgres_tool pgbouncer >/dev/null || postgres_install pgbouncer
    bin=$(dirname "$(postgres_tool initdb)")
    dir=$(mktemp -d /tmp/postgres.XXXXXX)
    on_exit "rm -rf '$dir'"
    pushd "$dir" >/dev/null || return
    password=$(openssl rand -hex 16)
    account="postgres://postgres:$password@127.0.0.1"
    postgres_verifier "$password" >password
    postgres_certificates

    # The servers refuse to run as root.
    if [ "$(id -u)" = 0 ]; then
        chown -R nobody .
        as_server="runuser -u nobody --"
    fi
    $as_server "$bin/initdb" -D template -U postgres -A scram-sha-256 --pwfile password \
        -E UTF8 --no-locale --no-sync >/dev/null

    export AGENT_MEMORY_POSTGRES_CERTIFICATES=$dir
    postgres_serve self-signed "hostssl $by_password"
    export AGENT_MEMORY_POSTGRES_SELF_SIGNED_URL="$account:$port/postgres"
    postgres_serve x509-v1 "host $by_password"
    export AGENT_MEMORY_POSTGRES_X509_V1_URL="$account:$port/postgres"
    postgres_serve main "hostssl all certified 127.0.0.1/32 cert" "host $by_password"
    export AGENT_MEMORY_POSTGRES_URL="$account:$port/postgres"
    postgres_bounce
    export AGENT_MEMORY_PGBOUNCER_URL="$account:$port/postgres"
    popd >/dev/null || return
}

postgres_start
