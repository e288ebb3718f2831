# Three masters and three workers in a new VPC.
apiVersion: oc-upi/v1
name: demo
baseDomain: example.com
release: "4.20.0"
platform: aws

# Every credential here is a placeholder.
pullSecret: {file: fake-pull-secret.json}
sshKey: {file: id_ed25519.pub}

workers: 3

aws:
  region: us-east-2
  publicZone: Z0000000EXAMPLE
  credentials: {file: fake-aws-credentials}
