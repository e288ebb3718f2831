# One machine and no bootstrap node: it bootstraps in place, from a live system.
apiVersion: oc-upi/v1
name: solo
baseDomain: example.com
release: "4.20.0"
platform: bare-metal

# Both are placeholders: get a pull secret from console.redhat.com, and use your own key.
pullSecret: {file: fake-pull-secret.json}
sshKey: {file: id_ed25519.pub}

# There is no load balancer: api, api-int and *.apps point at the node.
network:
  machine: 192.0.2.0/24
  gateway: 192.0.2.1
  dns: 192.0.2.2
  ntp: 192.0.2.2

# Without this, boot/install/node.sh makes an ISO that needs no server.
bootServer: http://192.0.2.2:8080

nodes:
  - name: node
    role: master
    ip: 192.0.2.11
    mac: "52:54:00:c0:02:0b"
    interface: enp1s0
    disk: /dev/nvme0n1
