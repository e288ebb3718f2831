# OKD on three masters that also run the workloads, booted over the network.
apiVersion: oc-upi/v1
name: demo
baseDomain: example.com
release: "5.0.0-okd-scos.0"
platform: bare-metal

# OKD needs no pull secret. The key is a placeholder: use your own.
sshKey: {file: id_ed25519.pub}

network:
  machine: 192.0.2.0/24
  gateway: 192.0.2.1
  dns: 192.0.2.2
  ntp: 192.0.2.2
  loadBalancer: 192.0.2.2

bootServer: http://192.0.2.2:8080

nodeDefaults: {disk: /dev/vda, interface: enp1s0}
nodes:
  - {name: bootstrap, role: bootstrap, ip: 192.0.2.10, mac: "52:54:00:c0:02:0a"}
  - {name: cp1, role: master, ip: 192.0.2.11, mac: "52:54:00:c0:02:0b"}
  - {name: cp2, role: master, ip: 192.0.2.12, mac: "52:54:00:c0:02:0c"}
  - {name: cp3, role: master, ip: 192.0.2.13, mac: "52:54:00:c0:02:0d"}
