package api

import "encoding/json"

// The subjects of added types of operator. Every user may list them, and the rest needs the right to add them.
const (
	OperatorsPrefix        = Prefix + "OPERATORS."
	SubjectOperatorsList   = OperatorsPrefix + "LIST"   // OperatorListRequest or no body → OperatorList
	SubjectOperatorsAdd    = OperatorsPrefix + "ADD"    // OperatorAddRequest → OperatorAddReply
	SubjectOperatorsUpload = OperatorsPrefix + "UPLOAD" // OperatorUploadRequest → OperatorUploadReply
	SubjectOperatorsRemove = OperatorsPrefix + "REMOVE" // OperatorRemoveRequest → OperatorType
)

// OperatorType is an added type, and the nodes that hold it.
type OperatorType struct {
	Type    string `json:"type"`
	Version string `json:"version"`
	Digest  string `json:"digest"`
	// Descriptor is in its canonical form. Only a list has it.
	Descriptor json.RawMessage `json:"descriptor,omitempty"`
	// AddedAt are the nodes where it was added, and CopiedTo those that have fetched it.
	AddedAt  []string `json:"added_at,omitempty"`
	CopiedTo []string `json:"copied_to,omitempty"`
}

// OperatorListRequest asks for the types after the first Skip.
type OperatorListRequest struct {
	Skip int `json:"skip,omitempty"`
}

// OperatorList has the types of the whole mesh, by name and version. More is set if some did not fit the reply.
type OperatorList struct {
	Types []OperatorType `json:"types"`
	More  bool           `json:"more,omitempty"`
	// Bytes of modules are on the node that answers, which may keep QuotaBytes.
	Bytes      int64 `json:"bytes"`
	QuotaBytes int64 `json:"quota_bytes"`
	// DroppedParcels counts the messages about modules that reached it damaged, or too fast.
	DroppedParcels uint64 `json:"dropped_parcels,omitempty"`
}

// OperatorAddRequest has a descriptor in YAML or JSON, with a digest for each implementation.
type OperatorAddRequest struct {
	Descriptor string `json:"descriptor"`
}

// OperatorAddReply either lists the modules to upload before asking again, or comes once every reachable node knows the type.
type OperatorAddReply struct {
	Missing []string      `json:"missing,omitempty"`
	Added   *OperatorType `json:"added,omitempty"`
}

// OperatorUploadRequest is a piece of a module of Size bytes. Pieces are sent in order, each after the reply to the last.
type OperatorUploadRequest struct {
	Digest string `json:"digest"`
	Size   int    `json:"size"`
	Offset int    `json:"offset"`
	Data   []byte `json:"data"`
}

// UploadPieceBytes of Data fit a request with room to spare.
const UploadPieceBytes = 256 << 10

// OperatorUploadReply says that the piece was taken.
type OperatorUploadReply struct {
	OK bool `json:"ok"`
}

// OperatorRemoveRequest names a type as NAME, NAME@VERSION or NAME@DIGEST.
type OperatorRemoveRequest struct {
	Type string `json:"type"`
}
