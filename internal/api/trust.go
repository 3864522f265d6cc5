package api

// SubjectRevoke hands a node a revocation list, which it spreads through the mesh.
const SubjectRevoke = Prefix + "REVOKE" // RevokeRequest → RevokeReply

// RevokeRequest carries an X.509 revocation list that the mesh authority signed.
type RevokeRequest struct {
	List []byte `json:"list"` // DER, which JSON writes in Base64
}

// RevokeReply says that the node has that list or a newer one.
type RevokeReply struct {
	OK   bool   `json:"ok"`
	Node string `json:"node"`
	// Number is that of the list that the node now holds.
	Number uint64 `json:"number"`
}
