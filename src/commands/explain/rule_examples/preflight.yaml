bmc-certificate:
  situation: The BMC still has its self-signed factory certificate.
  fix: Check the fingerprint that the finding prints, and add it as `bmc.fingerprint`; or set `bmc.ca`.
bmc-login:
  situation: '`BMC_PASSWORD` has another site''s password.'
  fix: Correct `bmc.username` and `bmc.password`.
bmc-mac:
  situation: Two nodes' BMC addresses are swapped.
  fix: Correct the node's `bmc.address` or `mac`.
bmc-unusable:
  situation: This host has no route to the management network.
  fix: Correct `bmc.address` or the route, or the `status` command.
bmc-virtual-media:
  situation: The BMC's license does not include virtual media.
  fix: Enable virtual media, or use a `redfish://` address and boot from the network.
boot-file-differs:
  situation: The web server still has `boot/` from the previous build.
  fix: Copy the current `boot/`, or run `oc-upi serve`.
boot-file-expired:
  situation: The served bootstrap.ign is two days old.
  fix: If the cluster was never installed, run `oc-upi build --fresh`, which creates a new cluster and erases installed nodes. Otherwise remove the bootstrap node from cluster.yaml.
boot-file-exposed:
  situation: A web server serves `boot/` to the whole network.
  fix: Restrict it to the nodes' addresses, or run `oc-upi serve`.
boot-file-missing:
  situation: The boot server returns 404 for the root file system image.
  fix: Run `oc-upi build --fetch`, and serve the current `boot/`.
boot-loader-missing:
  situation: The TFTP root has the entries, but not `lpxelinux.0`.
  fix: Run `oc-upi helper install`, or copy the loader there.
clock-skew:
  situation: This host's clock is an hour ahead of the NTP server's.
  fix: Synchronize the clock before generating bootstrap.ign.
dns-host-resolver:
  situation: This host uses the company's DNS, which does not know the lab's zone.
  fix: Forward the cluster's domain to the nodes' DNS server.
dns-record-missing:
  situation: '`api` exists, but `api-int` was forgotten.'
  fix: Create the records in `infra/network.txt`.
dns-record-wrong:
  situation: '`*.apps` still points at the previous load balancer.'
  fix: Correct the record, or the address in cluster.yaml.
dns-reverse:
  situation: A node's address has the PTR record of its previous user.
  fix: Point the PTR record at the node's name.
dns-server-error:
  situation: BIND refuses queries from the nodes' subnet.
  fix: Allow the subnet, and check that the zone loads.
dns-server-silent:
  situation: A firewall drops port 53 to the helper.
  fix: Start the server, and open UDP and TCP port 53.
dns-wildcard:
  situation: The zone has `*.demo.example.com`.
  fix: Keep a wildcard only for `*.apps`.
load-balancer-backend:
  situation: Last night's masters still respond on port 22623.
  fix: Power the previous cluster off, and pass TLS through.
load-balancer-mode:
  situation: HAProxy's frontend for 22623 has `mode http`.
  fix: Use `mode tcp`.
load-balancer-port:
  situation: HAProxy is stopped, or the firewall blocks port 22623.
  fix: Load `infra/haproxy.cfg`, and open the port.
mirror-login:
  situation: The pull secret has the mirror's host without its port.
  fix: Set `mirror.auth` to credentials that can pull the release.
mirror-release:
  situation: The mirror has 4.20.1, and the cluster file says 4.20.2.
  fix: Run `oc-upi mirror copy` or `oc-upi mirror load` for that release.
mirror-signatures:
  situation: The release was copied by a tool that skips sigstore signatures.
  fix: Copy it again with `oc-upi mirror copy`.
ntp-server:
  situation: chrony runs on the helper without an `allow` line.
  fix: Let the server respond to the nodes, and synchronize it.
proxy-blocks:
  situation: The proxy's allow list lacks a registry's content delivery hosts.
  fix: Have the host added to the allow list.
proxy-login:
  situation: The proxy responds with 407.
  fix: Put the percent-encoded user name and password in the proxy's URL.
proxy-resigns-tls:
  situation: The proxy inspects TLS with a company CA.
  fix: Set `proxy.ca` to that CA.
server-certificate:
  situation: The mirror's certificate is for its short name only.
  fix: Add its CA to the trust bundle, or issue a certificate for the name that nodes use.
server-unreachable:
  situation: Nothing listens on the mirror's port.
  fix: Start the server, and correct its address, the firewall or `noProxy`.
tftp-server:
  situation: dnsmasq runs without `enable-tftp`.
  fix: Run `oc-upi helper install`, or open UDP port 69.
vcenter-login:
  situation: The vCenter password has expired.
  fix: Correct `vsphere.user` and `vsphere.password`.
