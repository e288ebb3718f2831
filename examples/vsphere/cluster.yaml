# Three masters and two workers with static addresses, in one vSphere cluster.
apiVersion: oc-upi/v1
name: demo
baseDomain: example.com
release: "4.20.0"
platform: vsphere

# Every credential here is a placeholder.
pullSecret: {file: fake-pull-secret.json}
sshKey: {file: id_ed25519.pub}

vsphere:
  server: vcenter.example.com
  user: openshift@vsphere.example
  password: {file: fake-vcenter-password}
  datacenter: dc1
  cluster: cluster1
  datastore: datastore1
  network: VM Network

network:
  machine: 192.0.2.0/24
  gateway: 192.0.2.1
  dns: 192.0.2.2
  ntp: 192.0.2.2
  loadBalancer: 192.0.2.2

nodeDefaults: {interface: ens192}
nodes:
  - {name: bootstrap, role: bootstrap, ip: 192.0.2.10}
  - {name: cp1, role: master, ip: 192.0.2.11}
  - {name: cp2, role: master, ip: 192.0.2.12}
  - {name: cp3, role: master, ip: 192.0.2.13}
  - {name: app1, role: worker, ip: 192.0.2.21}
  - {name: app2, role: worker, ip: 192.0.2.22}
