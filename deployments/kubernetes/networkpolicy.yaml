# Links may come from anywhere. Clients, whose passwords have no TLS here, only from namespaces labelled weir-client=true.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: weir}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: link}]
    - from:
        - namespaceSelector:
            matchLabels: {weir-client: "true"}
      ports: [{port: nats}, {port: http}]
