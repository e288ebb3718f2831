#!/bin/sh
# Installs {{ fqdn }} and erases its disk. Run it on that machine, booted from the
# release's live ISO, and reboot.
{% if url %}
# Without DHCP, add network_arguments to the ISO's kernel line so that it reaches the boot server.
{% else %}
# Copy boot/{{ path }} and this script to that machine, each in its directory.
{% endif %}
# shellcheck disable=SC2034,SC2154
set -eu

{{ plan_variables }}node_addresses={{ addresses | join(" ") | sh }}
config_source={{ url | sh if url else '"$(dirname "$0")"/../' ~ path | sh }}
network_arguments={{ network_arguments | join(" ") | sh }}

{{ functions }}
prepare_install "$@"
coreos-installer install "$install_disk" \
    {{ "--ignition-url" if url else "--ignition-file" }} "$config_source" \
    --ignition-hash {{ hash }} \
{% for argument in persistent_arguments %}
    --append-karg {{ argument | sh }} \
{% endfor %}
    --firstboot-args "$network_arguments"
finish_install
