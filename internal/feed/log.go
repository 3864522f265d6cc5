package feed

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/internal/sensorlog"
)

// lookEvery spaces the looks at a reader's notes and progress, which cost more than a row.
const lookEvery = 100 * time.Millisecond

// Log is a sensor log as the input of a feed.
type Log struct {
	// Reader belongs to the goroutine that ranges over Items.
	Reader *sensorlog.Reader
	// Path is the file's, or - for a pipe.
	Path string
	// Note is told once of each thing that was decided about the log.
	Note func(string)

	noted                 []string
	looked                time.Time
	readBytes, totalBytes atomic.Int64
}

// Progress is that of the Reader, but may be called from any goroutine.
func (l *Log) Progress() (readBytes, totalBytes int64) {
	return l.readBytes.Load(), l.totalBytes.Load()
}

// Items yields each row, or with split each cell on a subject of its own.
func (l *Log) Items(subject string, split bool) Items {
	return func(yield func(Item, error) bool) {
		marker := newMarker(l.Path)
		for {
			row, err := l.Reader.Next()
			ended := err != nil && !isSkippable(err)
			if ended || time.Since(l.looked) >= lookEvery {
				l.look()
			}
			switch {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				if !yield(Item{}, err) || ended {
					return
				}
			case !yieldRow(subject, row, marker.mark(row), split, yield):
				return
			}
		}
	}
}

func (l *Log) look() {
	l.looked = time.Now()
	read, total := l.Reader.Progress()
	l.readBytes.Store(read)
	l.totalBytes.Store(total)
	for _, note := range l.Reader.Notes() {
		if !slices.Contains(l.noted, note) {
			l.noted = append(l.noted, note)
			l.Note(note)
		}
	}
}

func yieldRow(subject string, row sensorlog.Row, mark string, split bool, yield func(Item, error) bool) bool {
	item := Item{Subject: subject, ID: row.ID, Mark: mark, Time: row.Time, ContentType: event.ApplicationJSON, Line: row.Line}
	if !split {
		item.Data = row.JSON()
		return yield(item, nil)
	}
	for i, cell := range row.Cells {
		// The cells share a source, so their ids must differ.
		item.ID = row.ID + "-" + strconv.Itoa(i+1)
		item.Subject = subject + "." + cell.Token
		item.Data = slices.Concat([]byte(`{"value":`), cell.JSON, []byte("}"))
		if !yield(item, nil) {
			return false
		}
	}
	return true
}
