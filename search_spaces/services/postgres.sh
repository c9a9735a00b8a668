#!/bin/sh
# postgres.sh PROGRAM ARGUMENT...: runs one of PostgreSQL's programs, which Debian keeps off the PATH.
# postgres.sh seed FOLDER SCALE:   makes a database with pgbench's tables in FOLDER/seed.
set -eu
for folder in /usr/lib/postgresql/*/bin; do
    [ -x "$folder/postgres" ] && newest=$folder
done
command -v postgres >/dev/null || PATH=${newest:-}:$PATH
self=$(realpath "$0")

if [ "$1" = seed ]; then
    # Without a password, any user of this machine could run code through the server.
    umask 077
    od -An -N16 -tx1 /dev/urandom | tr -d ' ' >"$2/password"
    echo "*:*:*:bench:$(cat "$2/password")" >"$2/pgpass"
    export PGPASSFILE="$2/pgpass"
    if [ "$(id -u)" = 0 ]; then
        chown -R nobody "$2"
        chmod o+x "$2/.."
    fi
    sh "$self" initdb --no-sync --auth=scram-sha-256 --username=bench --pwfile="$2/password" -D "$2/seed" >/dev/null
    sh "$self" pg_ctl start -w -D "$2/seed" -l "$2/seed.log" -o "-c listen_addresses= -k @autotune-$$"
    sh "$self" pgbench -i -q -s "$3" -h "@autotune-$$" -U bench postgres
    exec sh "$self" pg_ctl stop -w -D "$2/seed"
fi

# The server refuses to run as root.
if [ "$(id -u)" = 0 ]; then
    cd /
    exec setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
fi
exec "$@"
