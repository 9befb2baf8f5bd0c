# Provisions the dashboard in deploy/compose.
apiVersion: 1
providers:
  - name: grl
    type: file
    options: {path: /etc/grl}
