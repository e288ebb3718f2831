
selected_disk_link={{ selected_disk_link }}

exit_with_disk_error() {
    lsblk -dpo NAME,TYPE,SIZE,ROTA,WWN,SERIAL,MODEL >&2 || true
    exit_with_error "$*; no disk was erased"
}

# Prints the writable disks that match every hint.
list_matching_disks() {
    disk_table=$(lsblk -dnbpro NAME,TYPE,RO,RM,ROTA,SIZE,WWN,SERIAL,MODEL) || return
    printf '%s\n' "$disk_table" | awk -F '[ ]' -v wwn="$hint_wwn" -v serial="$hint_serial_number" \
        -v model="$hint_model" -v min_size_gib="$hint_min_size_gib" -v rotational="$hint_rotational" '
        # Depending on its version, lsblk prints a space as an escape or as an underscore.
        function normalize_text(text) {
            gsub(/(\\x20|[_ ])+/, " ", text)
            gsub(/^ | $/, "", text)
            return tolower(text)
        }
        function matches_wwn(actual) {
            actual = tolower(actual)
            sub(/^(0x|naa\.|eui\.)/, "", actual)
            # udev and Metal3 also name a disk by its WWN without the vendor extension.
            return actual == wwn "" || (wwn ~ /^6/ && substr(actual, 1, 16) == wwn "")
        }
        $2 != "disk" || $3 != 0 || $6 == 0 || $1 ~ /^\/dev\/zram/ { next }
        # USB sticks and virtual media match only by their identity.
        $4 != 0 && wwn == "" && serial == "" { next }
        rotational != "" && $5 != rotational { next }
        $6 < min_size_gib * 1073741824 { next }
        wwn != "" && !matches_wwn($7) { next }
        serial != "" && normalize_text($8) != normalize_text(serial) { next }
        model != "" && !index(normalize_text($9), normalize_text(model)) { next }
        { print $1 }'
}

# Prints the type and name of the multipath device that has $1 as a path, or else of $1 itself.
resolve_disk() {
    device_table=$(lsblk -nrpo TYPE,NAME "$1") || return
    printf '%s\n' "$device_table" | awk 'NR == 1 || $1 == "mpath" { disk = $0 } END { print disk }'
}

# Prints the type and name of each disk that the node's `disk` may mean.
list_candidate_disks() {
    if [ -z "$install_disk" ]; then
        paths=$(list_matching_disks) || return
    elif [ -b "$install_disk" ]; then
        paths=$install_disk
    else
        return 0
    fi
    resolved_disks=$(for path in $paths; do resolve_disk "$path" || exit; done) || return
    echo "$resolved_disks" | sort -u
}

count_lines() {
    echo "$1" | grep -c . || true
}

# Starts multipathd, and waits up to 30 seconds for it to combine the paths of the install disk.
enable_multipath() {
    { mpathconf --enable && systemctl start multipathd.service; } ||
        exit_with_disk_error "multipathd could not be started"
    for _ in $(seq 30); do
        udevadm settle || true
        candidates=$(list_candidate_disks) || candidates=
        case $(count_lines "$candidates"):$candidates in 1:mpath*) return 0 ;; esac
        sleep 1
    done
}

# Exits unless disk $1 has at least $2 GiB.
require_disk_size() {
    size_gib=$(($(lsblk -dnbro SIZE "$1") / 1073741824))
    [ "$size_gib" -ge "$2" ] ||
        exit_with_disk_error "$1 has $size_gib GiB, but the partitions of node $node_name need $2;" \
            "reduce rootSizeGiB or sizeGiB in cluster.yaml"
}

# Sets install_disk to the one disk that the node's `disk` specifies.
select_install_disk() {
    description=${install_disk:-$disk_hints}
    candidates=$(list_candidate_disks) || exit_with_disk_error "lsblk failed"
    case $(count_lines "$candidates") in
    0) exit_with_disk_error "no disk matches the disk setting of node $node_name ($description);" \
        "correct it in cluster.yaml" ;;
    1) ;;
    *) exit_with_disk_error "$(count_lines "$candidates") disks match the disk setting of node" \
        "$node_name ($description); add a hint, or set multipath if they are paths to one disk" ;;
    esac
    install_disk=${candidates#* }
    case $uses_multipath:${candidates%% *} in
    true:mpath | false:disk | false:loop) ;;
    true:*) exit_with_disk_error "node $node_name uses multipath, but $install_disk is not a" \
        "multipath device; check that at least two paths are up" ;;
    false:mpath) exit_with_disk_error "$install_disk is a multipath device; set multipath for" \
        "node $node_name in cluster.yaml" ;;
    *) exit_with_disk_error "$install_disk is not an entire disk" ;;
    esac
    require_disk_size "$install_disk" "$layout_size_gib"
}

# Each entry of additional_disks is the path and the minimum GiB of a mirror or partition disk.
verify_additional_disks() {
    used_disks=" $install_disk "
    for entry in $additional_disks; do
        path=${entry%,*}
        { [ -b "$path" ] && disk=$(resolve_disk "$path"); } ||
            exit_with_disk_error "node $node_name uses $path, which this machine does not have"
        case ${disk%% *} in
        disk | loop | mpath) disk=${disk#* } ;;
        *) exit_with_disk_error "$path is not an entire disk" ;;
        esac
        case $used_disks in
        *" $disk "*) exit_with_disk_error "$path is $disk, which node $node_name already uses" ;;
        esac
        used_disks="$used_disks$disk "
        require_disk_size "$disk" "${entry##*,}"
    done
}

# Exits unless this machine has all that the node needs. It writes to no disk.
select_disks() {
    if "$uses_tpm" && [ ! -c /dev/tpmrm0 ]; then
        exit_with_error "node $node_name has encryption.tpm2, but this machine has no TPM 2.0;" \
            "enable it in the firmware; no disk was erased"
    fi
    if "$uses_multipath"; then enable_multipath; fi
    select_install_disk
    verify_additional_disks
    mkdir -p "${selected_disk_link%/*}"
    ln -sfn "$install_disk" "$selected_disk_link"
    echo "Selected the install disk $install_disk"
}

# Runs after coreos-installer, possibly in another process than select_disks.
finish_disk_setup() {
    install_disk=$(readlink "$selected_disk_link")
    if "$uses_multipath"; then kpartx -a -s "$install_disk" || true; fi
    # An earlier install's RAID arrays and labels would be found at the first boot.
    for entry in $additional_disks; do
        disk=$(resolve_disk "${entry%,*}") || continue
        for device in $(lsblk -nrpo NAME "${disk#* }" | tac); do
            wipefs --all --quiet "$device" || echo "warning: cannot erase the signatures on $device" >&2
        done
    done
}
