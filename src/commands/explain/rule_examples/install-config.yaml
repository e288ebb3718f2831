address-families:
  installConfig: 'networking: {serviceNetwork: ["fd02::/112"]}'
  fix: List the same IP families, in the same order, in the machine, cluster and service networks.
api-version:
  installConfig: 'apiVersion: v2'
  fix: 'Set `apiVersion: v1`.'
certificate-dates:
  situation: The trust bundle still has a CA that expired last year.
  fix: Replace or remove the certificate; if it is new, correct this host's clock.
certificate-name:
  situation: The mirror's self-signed certificate was made with only `-subj /CN=mirror`.
  fix: Issue it again with `-addext subjectAltName=DNS:HOST`.
cluster-domain:
  installConfig: 'baseDomain: demo.example.com'
  fix: Set `baseDomain` to the parent domain, without the cluster's name.
cluster-name:
  installConfig: 'metadata: {name: Demo}'
  fix: Use lower-case letters, digits and hyphens.
compute-replicas:
  installConfig: 'compute: [{name: worker, replicas: 2}]'
  fix: 'Set `replicas: 0`, and set `mastersSchedulable` with `oc-upi scheduler`.'
conflicting-fields:
  installConfig: 'credentialsMode: Manual'
  fix: Remove one of the two settings that the finding names.
duplicate-entry:
  installConfig: 'compute: [{name: worker}, {name: worker}]'
  fix: Remove or rename the second entry.
fips-ssh-key:
  situation: '`fips: true` is combined with an `ssh-ed25519` key.'
  fix: Use a key from `ssh-keygen -t ecdsa` or `-t rsa`.
gated-field:
  installConfig: 'osImageStream: rhel-9'
  fix: Remove the field, or enable the feature set that the finding names, which prevents upgrades.
hidden-address:
  installConfig: 'proxy: {httpsProxy: "http://10.128.0.5:3128", noProxy: "*"}'
  fix: Move the cluster's network, so that it does not contain the host.
host-prefix:
  installConfig: 'networking: {clusterNetwork: [{cidr: 10.128.0.0/14, hostPrefix: 12}]}'
  fix: 'Use `hostPrefix: 23` for IPv4 and 64 for IPv6.'
ignored-value:
  installConfig: 'cpuPartitioningMode: allnodes'
  fix: Write the value exactly as the finding lists it.
loopback-address:
  installConfig: 'proxy: {httpsProxy: "http://localhost:3128", noProxy: "*"}'
  fix: Use a name or address at which the nodes reach that host.
malformed-value:
  installConfig: 'networking: {clusterNetworkMTU: 9001}'
  platform: aws
  fix: Use the format or range that the finding gives.
master-count:
  installConfig: 'controlPlane: {replicas: 2}'
  release: "4.14"
  fix: Use three masters, or one for a single node.
mirror-coverage:
  installConfig: 'imageDigestSources: [{source: quay.io/openshift-release-dev/ocp-release, mirrors: [mirror.example.com/ocp]}]'
  fix: Add a rule for each repository that the finding names, or set `mirror.registry` in cluster.yaml.
mirror-without-ca:
  installConfig: 'imageDigestSources: [{source: quay.io, mirrors: [mirror.example.com/ocp]}]'
  fix: Add the mirror's CA to the trust bundle. If a public CA issued its certificate, allow the rule.
missing-capability:
  installConfig: 'capabilities: {baselineCapabilitySet: None}'
  fix: Add the capability to `additionalEnabledCapabilities`.
missing-field:
  installConfig: 'proxy: {noProxy: .example.com}'
  fix: Add the field that the finding names.
missing-login:
  installConfig: 'pullSecret: ''{"auths": {"registry.example.com": {"auth": "YTpi"}}}'''
  fix: Add an entry for the registry that serves the release.
network-overlap:
  installConfig: 'networking: {machineNetwork: [{cidr: 10.0.0.0/8}]}'
  fix: Narrow the machine network, or move the cluster or service network.
network-range:
  installConfig: 'networking: {machineNetwork: [{cidr: 192.0.2.1/24}]}'
  fix: Write the network's address, here 192.0.2.0/24, and keep the service network at /12 or smaller.
network-type:
  installConfig: 'networking: {networkType: OpenShiftSDN}'
  fix: Use `OVNKubernetes`.
no-machine-network:
  installConfig: 'networking: {machineNetwork: null}'
  fix: Set the machine network to the nodes' subnets.
no-proxy:
  installConfig: 'proxy: {httpsProxy: "http://proxy.example.com:3128", noProxy: ".example.com, .example.org"}'
  fix: Separate the entries with commas only.
no-ssh-key:
  installConfig: 'sshKey: null'
  fix: Set `sshKey` to a public key.
not-a-ca:
  situation: The trust bundle has the mirror's `server.crt` instead of `rootCA.pem`.
  fix: Add the CA that issued the certificate.
platform-choice:
  installConfig: 'platform: {none: null}'
  fix: 'Specify exactly one platform, such as `none: {}`.'
pod-range-capacity:
  installConfig: 'networking: {clusterNetwork: [{cidr: 10.128.0.0/22, hostPrefix: 23}]}'
  fix: Enlarge the cluster network, or raise `hostPrefix`.
private-key:
  situation: '`sshKey` is read from `id_ed25519` instead of `id_ed25519.pub`.'
  fix: Specify the public key or the certificate alone.
proxied-site-host:
  installConfig: 'proxy: {httpsProxy: "http://proxy.example.com:3128"}'
  fix: Add the hosts that the finding names to `noProxy`.
proxy-url:
  installConfig: 'proxy: {httpsProxy: "proxy.example.com:3128", noProxy: "*"}'
  fix: Begin the URL with `http://`, and percent-encode the password.
pull-secret:
  installConfig: 'pullSecret: ''{"auths": ...}'''
  fix: Use the downloaded pull secret unchanged.
registry-login:
  installConfig: 'pullSecret: ''{"auths": {"quay.io": {"auth": "user:password"}}}'''
  fix: Set `auth` to the output of `printf %s USER:PASSWORD | base64 -w0`.
repeated-key:
  situation: A second `proxy:` section was appended to the file.
  fix: Merge the two into one.
reserved-range:
  installConfig: 'networking: {machineNetwork: [{cidr: 100.64.0.0/24}]}'
  fix: Choose another CIDR, or move OVN-Kubernetes' internal subnet.
retyped-text:
  situation: 'A vCenter has `password: 0123`.'
  fix: Quote the value.
ssh-key:
  installConfig: 'sshKey: ssh-rsa AAAA'
  fix: Use the complete content of the `.pub` file.
too-many-entries:
  situation: A vSphere failure domain lists two `networks` on release 4.17.
  fix: Remove entries down to the limit that the finding gives.
trust-bundle:
  installConfig: 'additionalTrustBundle: /etc/pki/ca.pem'
  fix: Use the PEM certificates themselves, with nothing after the last one.
trust-bundle-policy:
  situation: '`additionalTrustBundle` is set without a proxy or a policy.'
  fix: 'Set `additionalTrustBundlePolicy: Always`.'
trust-bundle-size:
  situation: Several copies of the system's CA bundle were concatenated.
  fix: Include only your own CAs; nodes already trust the public ones.
two-masters:
  installConfig: 'controlPlane: {replicas: 2}'
  fix: Add a third master or an arbiter, or give both masters a `bmc`.
unknown-field:
  installConfig: 'additionalTrustbundel: x'
  fix: Correct the key or its indentation; the finding suggests the closest one.
unsupported-value:
  installConfig: 'publish: Internal'
  fix: Use one of the values that the finding lists.
vcenter-server:
  installConfig: 'platform: {vsphere: {vcenters: [{server: "https://vcenter.example.com"}]}}'
  platform: vsphere
  fix: Use the host name alone, in lower case.
vcenter-user:
  installConfig: 'platform: {vsphere: {vcenters: [{server: vcenter.example.com, user: administrator}]}}'
  platform: vsphere
  fix: Add the domain, as in `administrator@vsphere.local`.
vsphere-hosts:
  installConfig: 'platform: {vsphere: {hosts: [{role: bootstrap, networkDevice: {ipAddrs: [192.0.2.9/24]}}]}}'
  platform: vsphere
  fix: List one host for the bootstrap node and for each replica.
vsphere-path:
  situation: 'A failure domain in datacenter `dc1` has `folder: /dc2/vm/demo`.'
  fix: Use the absolute path, in the failure domain's datacenter.
vsphere-vips:
  installConfig: 'platform: {vsphere: {apiVIPs: [192.0.2.5], ingressVIPs: [192.0.2.5]}}'
  platform: vsphere
  fix: Use two different addresses in each of the cluster's IP families.
wrong-type:
  installConfig: 'controlPlane: {replicas: "3"}'
  fix: Write the value as the type that the finding names, here without quotes.
