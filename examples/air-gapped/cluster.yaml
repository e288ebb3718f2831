# Bare metal in an air gap: the release, an operator and one more image come from a mirror.
# Fill it with `oc-upi mirror save` outside and `oc-upi mirror load` inside.
apiVersion: oc-upi/v1
name: vault
baseDomain: example.com
release: "4.20.0"
platform: bare-metal

# Both are placeholders: get a pull secret from console.redhat.com, and use your own key.
pullSecret: {file: fake-pull-secret.json}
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
  - {name: app1, role: worker, ip: 192.0.2.21, mac: "52:54:00:c0:02:15"}
  - {name: app2, role: worker, ip: 192.0.2.22, mac: "52:54:00:c0:02:16"}

mirror:
  registry: mirror.example.com:8443/ocp
  # For a registry with a private CA and authentication:
  # ca: {file: mirror-ca.pem}
  # auth: {env: MIRROR_LOGIN}
  images: [registry.redhat.io/rhel9/support-tools:9.6]

# This mirror has a public certificate and lets anyone pull. Remove this if yours doesn't.
allow: [mirror-without-ca, missing-login]

operators:
  - package: local-storage-operator
    channel: stable
    namespace: openshift-local-storage

# The operator defines this kind, so the object goes to post-install/.
manifests: local-volumes.yaml
