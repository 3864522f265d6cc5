package broker

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

// requestsFor returns those that add a small module as a version of the type tally.
func requestsFor(code []byte, version, more string) (api.OperatorUploadRequest, api.OperatorAddRequest) {
	digest := module.Digest(code)
	return api.OperatorUploadRequest{Digest: digest, Size: len(code), Data: code},
		api.OperatorAddRequest{Descriptor: fmt.Sprintf(`{type: tally, version: %s, implementations: {only: {digest: %q}}, %s}`, version, digest, more)}
}

func TestAddingCodeIsARightOfItsOwn(t *testing.T) {
	author := user("author", nil, nil)
	author.Operators = true
	s := guarded(t, Config{Users: []User{engineer(), author}})
	upload, add := requestsFor(wasmtest.Tally().Bytes(), "1.0.0", "require: {group: lab}")
	e, a := s.as("engineer"), s.as("author")
	refused(e, api.CodeForbidden, api.SubjectOperatorsUpload, upload)
	call[api.OperatorUploadReply](a, api.SubjectOperatorsUpload, upload)
	refused(e, api.CodeForbidden, api.SubjectOperatorsAdd, add)
	call[api.OperatorAddReply](a, api.SubjectOperatorsAdd, add)
	refused(e, api.CodeForbidden, api.SubjectOperatorsRemove, api.OperatorRemoveRequest{Type: "tally"})
	if list := call[api.OperatorList](e, api.SubjectOperatorsList, nil); len(list.Types) != 1 {
		t.Errorf("got %+v, want one type", list)
	}

	_, laxer := requestsFor(upload.Data, "2.0.0", "")
	query := `{name: q, types: [` + laxer.Descriptor + `], operators: {
		a: {type: source, subject: plant.level}, b: {type: tally, in: a}, c: {type: sink, in: b, subject: plant.tally}}}`
	why := refused(e, api.CodeBadRequest, api.SubjectQuerySubmit, api.QuerySubmitRequest{Queries: []api.QueryText{{Text: query}}})
	if !strings.Contains(why, "tally@2.0.0 as no node has it") {
		t.Errorf("a query with a type of its own making got: %s", why)
	}
}

func TestRequestsAboutTypesAreRefusedWithACode(t *testing.T) {
	author := user("author", nil, nil)
	author.Operators = true
	code := wasmtest.Tally().Bytes()
	s := guarded(t, Config{Users: []User{author}, Limits: Limits{ModuleBytes: int64(len(code))}}).as("author")
	upload, add := requestsFor(code, "1.0.0", "")
	if reply := call[api.OperatorAddReply](s, api.SubjectOperatorsAdd, add); len(reply.Missing) != 1 || reply.Added != nil {
		t.Errorf("before the upload got %+v, want the module as missing", reply)
	}
	damaged := upload
	damaged.Data = append([]byte{1}, code[1:]...)
	refused(s, api.CodeBadRequest, api.SubjectOperatorsUpload, damaged)
	call[api.OperatorUploadReply](s, api.SubjectOperatorsUpload, upload)
	call[api.OperatorAddReply](s, api.SubjectOperatorsAdd, add)

	for version, want := range map[string]api.Code{"1.0.0": api.CodeConflict, "1.0.1": api.CodeFull, "one": api.CodeBadRequest} {
		upload, add := requestsFor(wasmtest.Tally(wasmtest.Trap).Bytes(), version, "")
		call[api.OperatorUploadReply](s, api.SubjectOperatorsUpload, upload)
		refused(s, want, api.SubjectOperatorsAdd, add)
	}
	refused(s, api.CodeBadRequest, api.SubjectOperatorsAdd, api.OperatorAddRequest{Descriptor: "{type: a, version: 1.0.0, module: a.wasm}"})
	refused(s, api.CodeBadRequest, api.SubjectOperatorsList, api.OperatorListRequest{Skip: -1})
	refused(s, api.CodeNotFound, api.SubjectOperatorsRemove, api.OperatorRemoveRequest{Type: "other"})
}
