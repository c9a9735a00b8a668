#!/bin/sh
# postgres.sh PROGRAM ARGUMENT...: runs one of PostgreSQL's programs, which Debian keeps off the PATH.
# postgres.sh seed FOLDER SCALE:   makes a database with pgbench's tables in FOLDER/seed.
# postgres.sh bench FOLDER OPTION...: runs pgbench, and adds the 99th percentile to what it prints.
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

if [ "$1" = bench ]; then
    log=$2/transactions
    shift 2
    rm -f "$log".*
    sh "$self" pgbench --log --log-prefix="$log" "$@"
    # The third field of each line is that transaction's microseconds.
    count=$(cat "$log".* | wc -l)
    cut -d ' ' -f 3 "$log".* | LC_ALL=C sort -n |
        LC_ALL=C awk -v rank=$(((count * 99 + 99) / 100)) 'NR == rank { print "latency p99 =", $1 / 1000, "ms" }'
    exit
fi

# The server refuses to run as root.
if [ "$(id -u)" = 0 ]; then
    cd /
    exec setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
fi
exec "$@"
