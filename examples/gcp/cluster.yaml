# Three masters and three workers in a new network.
apiVersion: oc-upi/v1
name: demo
baseDomain: example.com
release: "4.20.0"
platform: gcp

# Every credential here is a placeholder.
pullSecret: {file: fake-pull-secret.json}
sshKey: {file: id_ed25519.pub}

workers: 3

gcp:
  project: example-project
  region: us-central1
  publicZone: example-com
  credentials: {file: fake-service-account.json}
