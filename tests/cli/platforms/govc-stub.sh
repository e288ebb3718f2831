#!/bin/sh
# A stub of govc. Appends each call to ./calls, one argument on each line and an empty line
# after the last, and keeps each machine's annotation in ./vms/NAME and its size in ./sizes,
# and the names of DRS rules in ./rules.
set -eu
mkdir -p vms sizes
printf '%s\n' "$GOVC_URL" "$@" '' >>calls
vm='' annotation='' last='' cpus='' memory=''
for last; do
  case $last in
    -vm=* | -name=*) vm=${last#*=} ;;
    -c=*) cpus=${last#*=} ;;
    -m=*) memory=${last#*=} ;;
    -annotation=*) annotation=${last#*=} ;;
  esac
done
case $1 in
  vm.info) [ ! -e "vms/${2##*/}" ] || echo "Name: ${2##*/}" ;;
  object.collect) if [ "$4" = config.annotation ]; then cat "vms/${3##*/}"; else cat "sizes/${3##*/}.${4##*.}"; fi ;;
  folder.info) exit 1 ;;
  import.ova) cat >"vms/$vm" ;;
  vm.clone)
    echo "$annotation" >"vms/$last"
    echo "$cpus" >"sizes/$last.numCPU"
    echo "$memory" >"sizes/$last.memoryMB"
    ;;
  vm.change) [ -z "$annotation" ] || echo "$annotation" >"vms/${vm##*/}" ;;
  cluster.rule.create) echo "$vm" >>rules ;;
  cluster.rule.ls) [ ! -e rules ] || cat rules ;;
  vm.destroy) rm "vms/${2##*/}" ;;
esac
