package broker

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weir-mesh/weir/internal/api"
)

func copying(name, from, to string) api.QuerySubmitRequest {
	return api.QuerySubmitRequest{Queries: []api.QueryText{{Text: fmt.Sprintf(`name: %s
operators:
  in:    {type: source, subject: %q}
  count: {type: aggregate, in: in, fn: count}
  out:   {type: sink, in: count, subject: %q}
`, name, from, to)}}}
}

// engineer may read the plant but for its recipes, and publish to it but for its valves.
func engineer() User {
	u := user("engineer", plant, plant)
	u.Queries, u.Subscribe.Deny, u.Publish.Deny = true, []string{"plant.recipe.>"}, []string{"plant.*.valve"}
	return u
}

func (s *site) queryNames() (names []string) {
	s.t.Helper()
	for _, q := range call[api.QueryList](s, api.SubjectQueryList, nil).Queries {
		names = append(names, q.Name)
	}
	return names
}

func TestAUserSubmitsOnlyWhatItCouldDoItself(t *testing.T) {
	node := guarded(t, Config{Users: []User{engineer(), viewer()}})
	s := node.as("engineer")
	for _, c := range []struct{ from, to string }{
		{"office.door", "plant.a.count"},
		{"plant.recipe.cola", "plant.a.count"},
		{"plant.*.*.>", "plant.a.count"},
		{"plant.{tank}.level", "plant.a.count"},
		{"plant.a.level", "office.count"},
		{"plant.a.level", "plant.a.valve"},
		{"plant.a.{part}", "plant.b.{part}"},
	} {
		request := copying("allowed", "plant.a.level", "plant.a.count")
		request.Queries = append(request.Queries, copying("forbidden", c.from, c.to).Queries...)
		refused(s, api.CodeForbidden, api.SubjectQuerySubmit, request)
	}
	if names := s.queryNames(); len(names) > 0 {
		t.Errorf("the refused requests have started %v", names)
	}

	call[api.QuerySubmitReply](s, api.SubjectQuerySubmit, copying("allowed", "plant.a.level", "plant.a.count"))
	counts := node.subscribe("plant.a.count")
	s.publish("plant.a.level", []byte("1"))
	next(t, counts)
	for _, change := range []string{"in.subject=plant.recipe.cola", "out.subject=plant.a.valve"} {
		refused(s, api.CodeBadRequest, api.SubjectQuerySet, api.QuerySetRequest{Name: "allowed", Set: []string{change}})
	}
	refused(node.as("viewer"), api.CodeForbidden, api.SubjectQueryShow, api.QueryRequest{Name: "allowed"})
	call[api.QuerySummary](s, api.SubjectQueryStop, api.QueryRequest{Name: "allowed"})
}

func TestAUserManagesOnlyWhatItCouldSubmit(t *testing.T) {
	chief := user("chief", everything, everything)
	chief.Queries = true
	home := guarded(t, Config{Name: "home", Users: []User{chief, engineer()}})
	other := guarded(t, Config{Name: "other", Users: []User{engineer()}, Peers: []string{home.LinkAddr()}})
	settle(home, other)
	for _, request := range []api.QuerySubmitRequest{
		copying("open", "plant.a.level", "plant.a.count"), copying("reads", "plant.recipe.cola", "plant.a.count"), copying("writes", "plant.a.level", "plant.a.valve"),
	} {
		call[api.QuerySubmitReply](home.as("chief"), api.SubjectQuerySubmit, request)
	}
	for _, s := range []*site{home.as("engineer"), other.as("engineer")} {
		if names := s.queryNames(); !slices.Equal(names, []string{"open"}) {
			t.Errorf("%s lists %v, want only open", s.Name(), names)
		}
		call[api.Query](s, api.SubjectQueryShow, api.QueryRequest{Name: "open"})
		for _, name := range []string{"reads", "writes"} {
			refused(s, api.CodeForbidden, api.SubjectQueryShow, api.QueryRequest{Name: name})
			refused(s, api.CodeForbidden, api.SubjectQuerySet, api.QuerySetRequest{Name: name, Set: []string{"count.fn=sum"}})
			refused(s, api.CodeForbidden, api.SubjectQueryMove, api.QueryMoveRequest{Name: name, Operator: "count", Node: "other"})
			refused(s, api.CodeForbidden, api.SubjectQueryStop, api.QueryRequest{Name: name})
		}
	}
	call[api.QuerySummary](other.as("engineer"), api.SubjectQueryStop, api.QueryRequest{Name: "open"})
	if names := home.as("chief").queryNames(); !slices.Equal(names, []string{"reads", "writes"}) {
		t.Errorf("%v run, want reads and writes", names)
	}
}
