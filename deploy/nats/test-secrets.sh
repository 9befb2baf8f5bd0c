#!/bin/sh
# Makes secrets for trying these configs: an authority, a server certificate that
# lasts 30 days, and DIR/env, which names them and holds a password for each user.
set -eu
[ $# -ge 1 ] || { echo "usage: $0 DIR [HOST_NAME...]" >&2; exit 2; }
configs=$(cd "$(dirname "$0")" && pwd)
umask 077
mkdir -p "$1"
cd "$1"
shift
[ ! -e env ] || { echo "$PWD/env exists: remove it, or name another folder" >&2; exit 1; }

names=DNS:localhost,IP:127.0.0.1
for host in "$@"; do names=$names,DNS:$host; done

new_key() { openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@"; }
new_key -x509 -days 30 -subj "/CN=GRL test authority" -keyout ca-key.pem -out ca.pem
# A server is also the client of its routes.
printf 'subjectAltName=%s\nextendedKeyUsage=serverAuth,clientAuth\n' "$names" >server.ext
new_key -subj /CN=nats -keyout server-key.pem -out server.csr
openssl x509 -req -in server.csr -CA ca.pem -CAkey ca-key.pem -set_serial 1 -days 30 -extfile server.ext -out server.pem
rm ca-key.pem server.csr server.ext

{
  echo "NATS_TLS_CA='\"$PWD/ca.pem\"'"
  echo "NATS_TLS_CERT='\"$PWD/server.pem\"'"
  echo "NATS_TLS_KEY='\"$PWD/server-key.pem\"'"
  # NATS reads a variable as it would the file, so a password starts with a letter.
  grep -rhoE 'NATS_PASSWORD_[A-Z0-9_]+' --include '*.conf' "$configs" | sort -u | while read -r name; do
    echo "$name=p$(openssl rand -hex 24)"
  done
} >env
