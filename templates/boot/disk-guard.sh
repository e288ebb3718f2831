cluster_id={{ cluster_id | sh }}
cluster_domain={{ cluster_domain | sh }}
report_url_prefix={{ report_url_prefix | sh }}
# In the boot file system, which stays readable when the root file system is encrypted.
marker_file=oc-upi-cluster-id
# Contains the cluster's domain, and the Unix time at which its certificates were issued.
creation_file=oc-upi-cluster-created
creation_time={{ creation_time }}

exit_with_error() {
    echo "error: $*" >&2
    exit 1
}

require_node_mac() {
    # A bond overwrites the address of its ports, whose own is then listed as `permaddr`.
    ip -o link show | grep -qiE "(link/ether|permaddr) $node_mac( |\$)" ||
        exit_with_error "this machine has no interface with MAC address $node_mac, so it is not" \
            "node $node_name; after replacing a NIC, update mac in cluster.yaml and build again"
}

get_device_tag() {
    blkid -p -o value -s "$2" "$1" 2>/dev/null || true
}

# Prints the block devices, or those of disk $2, with a CoreOS file system named $1: boot or root.
list_file_systems() {
    name=$1
    shift
    devices=$(lsblk -nrpo NAME "$@") || return
    for device in $(echo "$devices" | sort -u); do
        # A member of an assembled array can't be mounted; the array itself is listed too.
        [ -z "$(ls -A "/sys/class/block/${device##*/}/holders" 2>/dev/null)" ] || continue
        case $name:$(get_device_tag "$device" TYPE) in
        boot:ext4 | root:ext4 | root:xfs)
            [ "$(get_device_tag "$device" LABEL)" != "$name" ] || echo "$device" ;;
        boot:linux_raid_member)
            case $(get_device_tag "$device" PART_ENTRY_NAME) in boot-[0-9]*) echo "$device" ;; esac ;;
        esac
    done
}

# Runs a command in the top directory of device $3, mounted with type $1 and options $2.
run_in_file_system() {
    mount_point=$(mktemp -d) || return
    if mount -t "$1" -o "$2" "$3" "$mount_point"; then
        shift 3
        (cd "$mount_point" && "$@") && status=0 || status=$?
        umount "$mount_point"
    else
        status=1
    fi
    rmdir "$mount_point"
    return "$status"
}

# Whether a boot file system belongs to a cluster that has since replaced this one.
has_newer_cluster() {
    [ -n "$creation_time" ] && [ -s "$creation_file" ] &&
        read -r installed_domain installed_time <"$creation_file" &&
        [ "$installed_domain" = "$cluster_domain" ] && [ "$installed_time" -gt "$creation_time" ]
}

# Prints `newer`, the ID of the cluster in a boot file system, `unmarked` for CoreOS without one,
# or `none`.
read_marker() {
    if has_newer_cluster; then
        echo newer
    elif [ -s "$marker_file" ]; then
        cat "$marker_file"
    elif [ -d ostree ] || [ -d ignition ]; then
        echo unmarked
    else
        echo none
    fi
}

write_marker() {
    [ -z "$creation_time" ] || echo "$cluster_domain $creation_time" >"$creation_file"
    echo "$cluster_id" >"$marker_file"
}

# Whether a root file system has a deployment, and none that names this cluster's domain.
has_only_unrelated_deployments() {
    set -- ostree/deploy/*/deploy/*/etc
    [ -d "$1" ] || return
    for etc in "$@"; do
        ! grep -qsF ".$cluster_domain" "$etc/hostname" "$etc/kubernetes/kubeconfig" || return 1
    done
}

# Whether CoreOS without a marker is known to belong to a cluster with another domain, or to none.
is_unrelated_install() {
    root_devices=$(list_file_systems root) || return
    [ -n "$root_devices" ] || return
    for root_device in $root_devices; do
        # Neither type may replay its journal, which would write to the disk.
        root_type=$(get_device_tag "$root_device" TYPE)
        run_in_file_system "$root_type" ro,norecovery "$root_device" \
            has_only_unrelated_deployments || return
    done
}

# Prints why this machine must not be installed, or nothing. Every disk is read, because device
# names can change between boots.
find_existing_install() {
    if ! boot_devices=$(list_file_systems boot); then
        echo "lsblk failed, so the disks cannot be checked for an install of $cluster_domain"
        return
    fi
    for boot_device in $boot_devices; do
        marker=$(run_in_file_system ext4 ro,norecovery "$boot_device" read_marker) || marker=unreadable
        case $marker in
        "$cluster_id")
            echo "$boot_device contains an install of cluster $cluster_domain ($cluster_id)" ;;
        newer)
            echo "$boot_device contains an install of a newer cluster $cluster_domain than this" \
                "install media's ($cluster_id)" ;;
        unreadable)
            echo "boot file system $boot_device cannot be mounted, and may belong to $cluster_domain" ;;
        unmarked)
            is_unrelated_install ||
                echo "$boot_device contains CoreOS without a cluster ID, which may belong to $cluster_domain" ;;
        esac
    done
}

# Tells `oc-upi serve` to boot this node from its disk. Other web servers reject the request.
report_installed() {
    [ -n "$report_url_prefix" ] || return 0
    curl --globoff --fail --silent --output /dev/null --max-time 10 --retry 2 --request POST \
        "$report_url_prefix$node_name" || true
}

# Stores the cluster ID on the disk that coreos-installer has just written.
finish_install() {
    if "$verifies_disks"; then finish_disk_setup; fi
    udevadm settle 2>/dev/null || true
    boot_device=$(list_file_systems boot "$install_disk" | head -n 1)
    if [ -z "$boot_device" ] || ! run_in_file_system ext4 rw "$boot_device" write_marker; then
        echo "warning: cannot write /$marker_file to the boot file system of $install_disk" >&2
    fi
    report_installed
}
