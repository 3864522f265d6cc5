creds: station.creds
tls: {cert: node.pem, key: node.key, ca: clients.pem}
users:
  - name: operator
    password: $2a$10$N9qo8uLOickgx2ZMRZoMyeIjZAgcfl7p92ldGxad68LJZdL17lhWy
    publish: plant.*.valve
    subscribe:
      allow: [plant.>, $WEIR.EVENT.>]
      deny:
        - plant.recipe.>
    queries: true
  - {name: pump, certificate: pump-7.example, publish: [plant.pump.>]}
  - name: bot
    token: sha256:9d74932bdb6f21dc7ab21d6fc5260f474e0d538571fba7a82b74ffe47e6f9a10
    subscribe: ">"
topics:
  - {subject: plant.recipe.>, max-priority: 3, confidentiality: plant/north}
limits:
  event-size: 64KiB
  attributes: 32
  attribute-size: 4096
  subscriptions: 100
  connections: 20
  rate: 500
  bandwidth: off
