package main

import (
	"fmt"

	"github.com/weir-mesh/weir/internal/api"
)

func gatewayRows(s api.Status) (rows [][]string) {
	if h := s.HTTP; h != nil && (h.Published > 0 || h.Streams > 0 || len(h.Refused) > 0) {
		rows = append(rows, []string{"http", fmt.Sprintf("%d published, %d streams; refused: %s", h.Published, h.Streams, countsByReason(h.Refused))})
	}
	for _, a := range s.Adapters {
		text := fmt.Sprintf("%s polls %s into %s: %d events, %d failures", a.Name, a.Host, a.Subject, a.Events, a.Failures)
		if a.Kind == api.AdapterPush {
			text = fmt.Sprintf("%s pushes %s to %s: %d events, %d failures, %d dropped, %d dead letters", a.Name, a.Subject, a.Host, a.Events, a.Failures, a.Dropped, a.DeadLetters)
		}
		rows = append(rows, []string{"adapter", text})
	}
	return rows
}
