apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  namespace: shop
data:
  default.conf: |
    server {
      listen 8080;
      location /healthz { return 204; }
      location / { return 200 "The shop is open.\n"; }
    }
---
apiVersion: v1
kind: Secret
metadata:
  name: carts
  namespace: shop
stringData:
  password: example-only-change-me
