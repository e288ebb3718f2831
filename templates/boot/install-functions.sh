{{ guard_functions }}
print_usage() {
    echo "usage: $0 [--reinstall] [--confirm-node $node_name] [DISK]"
    echo "  --reinstall     erase the disk even if this machine is installed in $cluster_domain"
    echo "  --confirm-node  state that this machine is the node, if that has no mac in cluster.yaml"
    echo "  DISK            the disk to erase, if the node has no disk in cluster.yaml"
}

exit_with_usage() {
    echo "error: $*" >&2
    print_usage >&2
    exit 2
}

parse_arguments() {
    allows_reinstall=false
    confirmed_node=
    while [ $# -gt 0 ]; do
        case $1 in
        -h | --help) print_usage && exit ;;
        --reinstall) allows_reinstall=true ;;
        --confirm-node)
            [ "${2:-}" = "$node_name" ] || exit_with_usage "this script installs node $node_name, not '${2:-}'"
            confirmed_node=$2
            shift ;;
        /dev/?*)
            [ -z "$install_disk${disk_hints:-}" ] ||
                exit_with_usage "unexpected argument '$1': the disk is $install_disk${disk_hints:-}"
            install_disk=$1 ;;
        *) exit_with_usage "unexpected argument '$1'" ;;
        esac
        shift
    done
    [ -n "$install_disk${disk_hints:-}" ] || exit_with_usage "specify the disk to install on, such as /dev/sda"
}

confirm_machine_without_mac() {
    for address in $node_addresses; do
        ! ip -o address show | grep -qF " $address/" || return 0
    done
    if [ -z "$confirmed_node" ] && [ -t 0 ]; then
        printf 'Type %s to confirm that this machine is that node, and erase %s: ' "$node_name" \
            "${install_disk:-its disk}"
        read -r confirmed_node
    fi
    [ "$confirmed_node" = "$node_name" ] ||
        exit_with_error "cannot verify that this machine is node $node_name, which has no mac in" \
            "cluster.yaml; if it is, pass --confirm-node $node_name"
}

# Exits unless the script's arguments and this machine allow the install.
prepare_install() {
    parse_arguments "$@"
    [ -e /run/ostree-live ] ||
        exit_with_error "this is not a CoreOS live system (/run/ostree-live is missing); boot node" \
            "$node_name from the live ISO and run this script there"
    if [ "$(id -u)" -ne 0 ]; then
        [ -f "$0" ] || exit_with_error "reading the disks requires root; run this script with sudo"
        exec sudo sh "$0" "$@"
    fi
    if [ -n "$node_mac" ]; then require_node_mac; else confirm_machine_without_mac; fi
    if ! "$allows_reinstall"; then
        existing_install=$(find_existing_install)
        [ -z "$existing_install" ] || exit_with_error "$existing_install; to erase it, pass --reinstall"
    fi
    if "$verifies_disks"; then select_disks; fi
}
