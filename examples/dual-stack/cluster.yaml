# Three masters that also run the workloads, with IPv4 and IPv6 on a VLAN over a bond.
apiVersion: oc-upi/v1
name: dual
baseDomain: example.com
release: "4.20.0"
platform: bare-metal

# Both are placeholders: get a pull secret from console.redhat.com, and use your own key.
pullSecret: {file: fake-pull-secret.json}
sshKey: {file: id_ed25519.pub}

network:
  # The first subnet's family is the cluster's primary one.
  machine: [192.0.2.0/24, "2001:db8:2::/64"]
  gateway: [192.0.2.1, "2001:db8:2::1"]
  dns: [192.0.2.2, "2001:db8:2::2"]
  ntp: 192.0.2.2
  loadBalancer: [192.0.2.2, "2001:db8:2::2"]

bootServer: http://192.0.2.2:8080

nodeDefaults:
  disk: /dev/sda
  bond: {interfaces: [eno1, eno2], options: "mode=802.3ad,miimon=100"}
  vlan: 100
  mtu: 9000
nodes:
  # A virtual machine with one interface, on the same VLAN.
  - {name: bootstrap, role: bootstrap, ip: [192.0.2.10, "2001:db8:2::10"], mac: "52:54:00:c0:02:0a", interface: enp1s0, disk: /dev/vda}
  - {name: cp1, role: master, ip: [192.0.2.11, "2001:db8:2::11"], mac: "52:54:00:c0:02:0b"}
  - {name: cp2, role: master, ip: [192.0.2.12, "2001:db8:2::12"], mac: "52:54:00:c0:02:0c"}
  - {name: cp3, role: master, ip: [192.0.2.13, "2001:db8:2::13"], mac: "52:54:00:c0:02:0d"}
