# A cluster that comes up with a small nginx operator, one site run by it, and one templated site.
apiVersion: oc-upi/v1
name: web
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

manifests:
  # The operator's CRD, RBAC and Deployment, and an Nginx resource for it to act on.
  - operator
  # Templates as an Ansible operator's role has them.
  - path: templates
    variables:
      name: nginx
      size: 2
      ansible_operator_meta: {namespace: nginx-system}

machineConfigs:
  - name: backlog
    roles: [worker]
    files:
      - path: /etc/sysctl.d/90-backlog.conf
        contents: |
          net.core.netdev_max_backlog = 5000

patches:
  - kind: Scheduler
    merge:
      spec: {profile: HighNodeUtilization}
