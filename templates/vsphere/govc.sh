#!/bin/sh
# Makes the cluster's machines with govc alone. Written by oc-upi, which rewrites it at each build.
set -eu

usage() {
  cat >&2 <<'USAGE'
Usage, with your login in GOVC_USERNAME and GOVC_PASSWORD and vCenter's CA file in GOVC_TLS_CA_CERTS:
  govc.sh import OVA          import RHCOS as the template, where it is missing
  govc.sh create [NODE...]    make and start the machines that don't exist yet
  govc.sh destroy NODE...     delete machines, such as the bootstrap node
  govc.sh destroy --all
USAGE
  exit 2
}

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
infra_id={{ infra_id|sh }}
bootstrap_sha256={{ bootstrap_sha256|sh }}
bootstrap_expires={{ bootstrap_expires }}
ova_url={{ ova_url|sh }}
ova_sha256={{ ova_sha256|sh }}

# Selects a failure domain. Its values are text, whatever they hold.
# shellcheck disable=SC1003,SC2016,SC2089,SC2090
place() {
  case $1 in
{% for name, place in placements|items %}
    {{ name|sh }})
      vcenter={{ place.vcenter|sh }}
      datacenter={{ place.datacenter|sh }}
      pool={{ (place.resource_pool or "")|sh }}
      datastore={{ place.datastore|sh }}
      network={{ networks[name]|sh }}
      folder={{ place.folder|sh }}
      template={{ place.template|sh }}
      import_options={{ import_options[name]|sh }}
      ;;
{% endfor %}
  esac
  if [ -z "$pool" ] || [ -z "$network" ]; then
    fail "the compute cluster or the network is not known; set both under vsphere in cluster.yaml"
  fi
  # These would outrank the pool and the datastore.
  unset GOVC_HOST GOVC_CLUSTER GOVC_DATASTORE_CLUSTER
  export GOVC_URL="https://$vcenter/sdk" GOVC_DATACENTER="$datacenter"
}

each_place() {
{% for name in placements %}
  "$1" {{ name|sh }}
{% endfor %}
}

# Name, role, machine, failure domain, processors, MiB of memory, GiB of disk, MAC, settings.
each_node() {
{% for name, node in nodes %}
  "$1" {{ name|sh }} {{ node.role }} {{ node.vm_name|sh }} {{ node.placement|sh }} {{ node.cpus }} {{ node.memory_mib }} {{ node.disk_gib }} {{ (node.mac or "")|sh }}
{%- for key, value in node.guestinfo|items %} \
    {{ ("-e=" ~ key ~ "=" ~ value)|sh }}
{%- endfor %}

{% endfor %}
}

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "error: $*"
  exit 1
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
}

# Sets $note to the machine's annotation, which says whose it is. Fails if there is no such machine.
find_vm() {
  found=$(govc vm.info "$1") || exit
  [ -n "$found" ] || return
  note=$(govc object.collect -s "$1" config.annotation) || exit
}

# govc annotates a clone only at the end, so an interrupted one looks like anybody's.
require_ours() {
  case $note in
    "oc-upi "*) ;;
    *) fail "$1 is not marked as this script's, so it is left alone; if its cloning was interrupted, delete it with govc vm.destroy" ;;
  esac
}

make_folder() {
  if ! govc folder.info "$1" >/dev/null 2>&1; then
    case $1 in "/$datacenter/vm/"*/*) make_folder "${1%/*}" ;; esac
    govc folder.create "$1"
  fi
}

is_chosen() {
  case " $chosen " in "  " | *" $1 "*) ;; *) return 1 ;; esac
}

list_node() { known="$known $1"; }

choose() {
  known=
  each_node list_node
  for name; do
    case "$known " in *" $name "*) ;; *) fail "there is no node '$name'; the nodes are$known" ;; esac
  done
  chosen=$*
}

import_template() {
  place "$1"
  if find_vm "$template"; then
    say "$template exists"
    return
  fi
  make_folder "${template%/*}"
  printf '%s' "$import_options" |
    govc import.ova -options=- -name="${template##*/}" -folder="${template%/*}" -pool="$pool" \
      -ds="$datastore" "$ova"
}

note_master() {
  if [ "$2" = master ] && place "$4" && find_vm "$folder/$3" && [ "$note" = "oc-upi $infra_id" ]; then
    has_masters=yes
  fi
}

create_node() {
  is_chosen "$1" || return 0
  name=$1 role=$2 cpus=$5 memory=$6 disk=$7 mac=$8
  place "$4"
  vm=$folder/$3
  shift 8
  if find_vm "$vm"; then
    require_ours "$vm"
    [ "$note" = "oc-upi $infra_id" ] ||
      fail "$vm is half made or belongs to another cluster; delete it with: $0 destroy $name"
    say "$vm exists"
    return
  fi
  if [ "$role" = bootstrap ]; then
    # It is made before the masters, so with a master there it has done its work and was removed.
    if [ -n "$has_masters" ]; then
      say "skipping $name, as a master exists; if it is still needed, run: $0 create $name"
      return
    fi
    [ "$(date +%s)" -lt "$bootstrap_expires" ] ||
      fail "the certificates in bootstrap.ign have run out; run oc-upi build --fresh"
  fi
  find_vm "$template" || fail "$template does not exist; run $0 import with ${ova_url:-the RHCOS OVA}"
  make_folder "$folder"
  govc vm.clone -vm="$template" -on=false -annotation="oc-upi unfinished" -folder="$folder" \
    -pool="$pool" -ds="$datastore" -net="$network" ${mac:+"-net.address=$mac"} -c="$cpus" \
    -m="$memory" "${vm##*/}"
  govc vm.disk.change -vm="$vm" -size="${disk}G"
  # From a file: the config may hold keys, and be too long for an argument.
  govc vm.change -vm="$vm" -e=disk.EnableUUID=TRUE "$@" \
    -f="guestinfo.ignition.config.data=$here/guestinfo/$name.b64"
  govc vm.power -on "$vm"
  govc vm.change -vm="$vm" -annotation="oc-upi $infra_id"
}

destroy_node() {
  is_chosen "$1" || return 0
  place "$4"
  find_vm "$folder/$3" || return 0
  require_ours "$folder/$3"
  govc vm.destroy "$folder/$3"
}

[ $# -gt 0 ] || usage
command -v govc >/dev/null || fail "govc is not on PATH"
action=$1
shift
case $action in
  import)
    [ $# -eq 1 ] || usage
    case $1 in /*) ova=$1 ;; *) ova=$PWD/$1 ;; esac
    [ -f "$ova" ] || fail "$1 is not a file; download ${ova_url:-the RHCOS OVA of this release}"
    [ -z "$ova_sha256" ] || [ "$(sha256 "$ova")" = "$ova_sha256" ] ||
      fail "$1 is not the OVA of this release; download $ova_url"
    each_place import_template
    ;;
  create)
    choose "$@"
    [ -n "$bootstrap_sha256" ] ||
      fail "there is no bootstrap.ign yet; run openshift-install create ignition-configs, then oc-upi ignition"
    [ "$(sha256 "$here/../bootstrap.ign")" = "$bootstrap_sha256" ] ||
      fail "bootstrap.ign is missing or belongs to another build; run oc-upi build again"
    has_masters=
    [ $# -gt 0 ] || each_node note_master
    each_node create_node
    ;;
  destroy)
    [ $# -gt 0 ] || usage
    if [ "$*" = --all ]; then choose; else choose "$@"; fi
    each_node destroy_node
    ;;
  *) usage ;;
esac
