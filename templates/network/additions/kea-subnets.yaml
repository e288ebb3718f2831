# Kea parameters for each subnet. oc-upi never changes this file; `oc-upi build` merges it into
# infra/kea-dhcp4.conf and infra/kea-dhcp6.conf. Lists are appended. Example:
#   192.0.2.0/24:
#     pools: [{pool: 192.0.2.100 - 192.0.2.150}]
#   2001:db8::/64:
#     interface: eth0
