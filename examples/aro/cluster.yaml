# Azure Red Hat OpenShift with three workers in a new network.
apiVersion: oc-upi/v1
name: demo
baseDomain: example.com
release: "4.20.0"
platform: aro

# Every credential here is a placeholder.
pullSecret: {file: fake-pull-secret.json}

workers: 3

aro:
  subscription: 00000000-0000-0000-0000-000000000000
  region: eastus
  # Without a dot: demo.eastus.aroapp.io, which Azure manages.
  domain: demo
  servicePrincipal:
    clientId: 11111111-1111-1111-1111-111111111111
    objectId: 22222222-2222-2222-2222-222222222222
    secret: {file: fake-client-secret}
  resourceProviderObjectId: 33333333-3333-3333-3333-333333333333
