# What every cluster at this site shares. Cluster files name it under `extends`.
apiVersion: oc-upi/v1
baseDomain: dc1.example.com
release: "4.20.0"
platform: bare-metal
pullSecret: {file: fake-pull-secret.json}
sshKey: {file: id_ed25519.pub}

network:
  dns: [192.0.2.53, 192.0.2.54]
  ntp: 192.0.2.123

nodeDefaults:
  # Two ports in an LACP bond carry every VLAN.
  bond: {interfaces: [ens1f0, ens1f1], options: "mode=802.3ad,miimon=100,lacp_rate=fast"}
  mtu: 9000
  encryption: {tpm2: true}
  bmc: {username: provisioner, password: {file: fake-bmc-password}}
