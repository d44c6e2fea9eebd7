repo:
  namespace: datastage
  api: v2.0
