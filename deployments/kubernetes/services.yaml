# For clients in the cluster.
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  clusterIP: None
  ports:
    - {name: nats, port: 4222, targetPort: nats}
    - {name: http, port: 8422, targetPort: http}
---
# For the other sites, whose links use mutual TLS.
apiVersion: v1
kind: Service
metadata:
  name: weir-link
spec:
  type: LoadBalancer
  # It keeps their addresses, by which a node limits handshakes.
  externalTrafficPolicy: Local
  ports:
    - {name: link, port: 7422, targetPort: link}
