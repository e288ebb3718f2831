#!/bin/sh
# Creates {{ iso }} from the release's live ISO. Booted from it, {{ fqdn }}
# bootstraps the cluster, erases its disk and installs itself there.
set -eu
if [ $# -ne 1 ] || [ ! -f "$1" ]; then
    echo "usage: $0 LIVE_ISO" >&2
    echo "error: expected one argument, the path of this release's live ISO; found: $*" >&2
    exit 2
fi
live_iso=$1
config=$(dirname "$0")/../{{ path | sh }}
# The ISO contains the config, and so any secret in it.
umask 077
# coreos-installer overwrites no file, and an incomplete ISO must not get the final name.
iso={{ iso | sh }}
rm -f "$iso.partial"

echo "{{ hash | replace("sha512-", "") }}  $config" | sha512sum --check --quiet
coreos-installer iso ignition embed --ignition-file "$config" --output "$iso.partial" "$live_iso"
coreos-installer iso kargs modify \
{% for argument in network_arguments %}
    --append {{ argument | sh }} \
{% endfor %}
    "$iso.partial"
mv "$iso.partial" "$iso"
