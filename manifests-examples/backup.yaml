apiVersion: shop.example.com/v1
kind: BackupPolicy
metadata:
  name: carts
  namespace: shop
spec:
  schedule: "30 2 * * *"
  keep: 7
