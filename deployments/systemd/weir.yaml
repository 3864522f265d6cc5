# The node that weir.service runs. As it stands, it serves only this machine, and links to no other.
# A relative path starts from /etc/weir.

store: /var/lib/weir/store
listen: 127.0.0.1:4222
http: 127.0.0.1:8422

# The store keeps the name that the node has at its first start, so give a name or creds before that.
# The creds come from `weir keys issue`. Put them in place with:
#   install -o weir -g weir -m 600 station-7.creds /etc/weir/node.creds
#creds: node.creds

# One end of a link listens, and the other dials.
#link-listen: 0.0.0.0:7422
#peer: [control.example:7422]

#topics:
#  - {subject: "plant.*.alarm", priority: 9, delivery: at-least-once}
