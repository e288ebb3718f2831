#!/bin/sh
# Runs in the live system: `check` before the install, and `mark` after it.
# shellcheck disable=SC2154 # The disk variables come from the node's plan.
set -eu

get_kernel_argument() {
    tr ' ' '\n' </proc/cmdline | sed -n "s/^$1=//p" | tail -n 1
}

{% if plan_variables %}
{{ plan_variables }}
{% else %}
node_name=$(get_kernel_argument {{ node_kernel_argument }})
# The boot loader has selected the entry by MAC address.
node_mac=
install_disk=$(get_kernel_argument coreos.inst.install_dev)
verifies_disks=false
# shellcheck source=/dev/null
[ ! -e {{ plan_path }} ] || . {{ plan_path }}

{% endif %}
{{ guard_functions }}
is_reinstall_requested() {
    [ ! -e {{ reinstall_flag_path }} ] || return 0
{% if reinstall_url_prefix %}
    [ "$(get_kernel_argument oc-upi.reinstall)" != yes ] || return 0
    # The request is not in an ISO, whose next boot would erase the disk again.
    response=$(curl --globoff --fail --silent --max-time 10 {{ reinstall_url_prefix | sh }}"$node_name") &&
        [ "$response" = "$cluster_id" ]
{% else %}
    [ "$(get_kernel_argument oc-upi.reinstall)" = yes ]
{% endif %}
}

check_machine() {
    [ -z "$node_mac" ] || require_node_mac
    existing_install=$(find_existing_install)
    if "$verifies_disks"; then select_disks; fi
    if [ -z "$existing_install" ] || is_reinstall_requested; then
        return 0
    fi
    echo "$existing_install" >&2
    echo "To erase it, run 'oc-upi serve --reinstall $node_name', or add the kernel argument" \
        "oc-upi.reinstall=yes. Rebooting in 30 seconds; eject any install media." >&2
    report_installed
    sleep 30
    systemctl --no-block reboot
    exit_with_error "node $node_name was not reinstalled"
}

case ${1:-} in
check) check_machine ;;
mark)
{% if is_in_place %}
    # install-to-disk.service also stops when it fails; it creates this file on success.
    [ -e /opt/openshift/coreos-installer.done ] || exit 0
{% endif %}
    finish_install ;;
*) exit_with_error "expected the argument check or mark" ;;
esac
