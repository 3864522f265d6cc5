# The control room.
creds: node.creds
listen: 0.0.0.0:4222
http: 0.0.0.0:8422
peer: relay:7422
topics:
  - {subject: "plant.*.valve", priority: 9, delivery: exactly-once, validity: 10s, confidentiality: plant, trace: 1}
users:
  - name: panel
    password: PASSWORD-HASH
    publish: [plant.*.valve]
    subscribe: [plant.>, $WEIR.EVENT.>]
    queries: true
