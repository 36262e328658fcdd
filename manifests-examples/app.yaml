# A small shop. Its files are out of order on purpose: these workloads come before their
# namespace, account and configuration, and backup.yaml comes before its CRD.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels:
    app.kubernetes.io/name: web
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: web
  template:
    metadata:
      labels:
        app.kubernetes.io/name: web
    spec:
      serviceAccountName: web
      containers:
        - name: nginx
          image: nginxinc/nginx-unprivileged:1.27-alpine
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
          resources:
            requests:
              cpu: 0.1
              memory: 32Mi
            limits:
              memory: 64Mi
          volumeMounts:
            - name: site
              mountPath: /etc/nginx/conf.d
      volumes:
        - name: site
          configMap:
            name: web
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  selector:
    app.kubernetes.io/name: web
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: carts
  namespace: shop
spec:
  serviceName: carts
  selector:
    matchLabels:
      app.kubernetes.io/name: carts
  template:
    metadata:
      labels:
        app.kubernetes.io/name: carts
    spec:
      containers:
        - name: valkey
          image: valkey/valkey:8-alpine
          args: [--requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef:
                  name: carts
                  key: password
          ports:
            - containerPort: 6379
---
apiVersion: v1
kind: Service
metadata:
  name: carts
  namespace: shop
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: carts
  ports:
    - port: 6379
