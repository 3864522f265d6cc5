creds: creds/node.creds
link-listen: 0.0.0.0:7422
listen: 0.0.0.0:4222
http: 0.0.0.0:8422
# It must fit the volume, with room for queries and modules.
limits: {store: 4GiB}
users:
  # The node does not start until this is a hash from `weir keys password`.
  - name: panel
    password: PASSWORD-HASH
    publish: [plant.*.valve]
    subscribe: [plant.>, $WEIR.EVENT.>]
    queries: true
