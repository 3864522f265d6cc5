package jet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-mesh/weir/internal/store"
)

const (
	// maxMessageBytes holds the largest commit.
	maxMessageBytes = 24 << 20
	// patience is for one operation of a disk that may be a worn memory card.
	patience      = time.Minute
	maxComplaints = 5
)

// unknownSpace leaves it to the quota, and to the disk's own errors.
var unknownSpace = store.Space{Free: 1 << 60, Total: 1 << 60}

// jetStream is a server, and our connection to it.
type jetStream struct {
	server  *server.Server
	conn    *nats.Conn
	streams map[string]jetstream.Stream
	log     *serverLog
}

func startJetStream(dir string) (*jetStream, error) {
	s, err := server.NewServer(&server.Options{
		ServerName: "weir-store", DontListen: true, NoSigs: true, MaxPayload: maxMessageBytes, MaxPending: 4 * maxMessageBytes,
		JetStream: true, StoreDir: dir, SyncAlways: true, JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: 1,
		DisableJetStreamBanner: true,
	})
	if err != nil {
		return nil, err
	}
	j := &jetStream{server: s, streams: map[string]jetstream.Stream{}, log: newServerLog()}
	s.SetLoggerV2(j.log, false, false, false)
	s.Start()
	if err = context.Cause(j.log.alive); err == nil {
		err = j.connect(dir)
	}
	if err != nil {
		j.close()
		return nil, fmt.Errorf("JetStream cannot open %s: %w", filepath.Join(dir, streamsDir), err)
	}
	return j, nil
}

func (j *jetStream) connect(dir string) (err error) {
	j.conn, err = nats.Connect("", nats.InProcessServer(j.server), nats.NoReconnect(), nats.Timeout(patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err != nil {
		return err
	}
	js, err := jetstream.New(j.conn)
	if err != nil {
		return err
	}
	ctx, cancel := j.context()
	defer cancel()
	for _, name := range []string{logStream, pageStream, checkpointStreams[0], checkpointStreams[1]} {
		stream, err := js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			// JetStream passes over a stream whose description is damaged. Its blocks may be whole.
			for _, file := range []string{server.JetStreamMetaFile, server.JetStreamMetaFileSum} {
				_ = os.Remove(filepath.Join(dir, streamsDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", name, file)) // mostly there is none
			}
			stream, err = js.CreateStream(ctx, jetstream.StreamConfig{
				Name: name, Subjects: []string{name + ".*"}, AllowDirect: true,
				// No limit, but it halves the blocks to 4 MiB. Damage costs the rest of a block.
				MaxMsgsPerSubject: math.MaxInt32,
			})
		}
		if err != nil {
			return j.explain(err)
		}
		j.streams[name] = stream
	}
	return nil
}

func (j *jetStream) close() {
	if j.conn != nil {
		j.conn.Close()
	}
	j.server.Shutdown()
	j.server.WaitForShutdown()
}

func (j *jetStream) context() (context.Context, context.CancelFunc) {
	return context.WithTimeout(j.log.alive, patience)
}

// explain prefers what the server has logged to a bare timeout.
func (j *jetStream) explain(err error) error {
	if cause := context.Cause(j.log.alive); err != nil && cause != nil {
		return cause
	}
	return err
}

func (j *jetStream) request(subject string, data []byte) (*nats.Msg, error) {
	ctx, cancel := j.context()
	defer cancel()
	reply, err := j.conn.RequestWithContext(ctx, subject, data)
	return reply, j.explain(err)
}

func (j *jetStream) publish(subject string, data []byte) (sequence uint64, err error) {
	reply, err := j.request(subject, data)
	if err != nil {
		return 0, err
	}
	var ack server.JSPubAckResponse
	switch err := json.Unmarshal(reply.Data, &ack); {
	case err != nil:
		return 0, err
	case ack.Error != nil:
		return 0, errors.New(ack.Error.Description)
	case ack.PubAck == nil || ack.Sequence == 0:
		return 0, fmt.Errorf("JetStream answers %.100q", reply.Data)
	}
	return ack.Sequence, nil
}

// purge removes the messages on a subject, those before a sequence, or with neither all.
func (j *jetStream) purge(stream, subject string, before uint64) error {
	ctx, cancel := j.context()
	defer cancel()
	return j.explain(j.streams[stream].Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(before)))
}

// last returns the latest message on a subject.
func (j *jetStream) last(stream, subject string) ([]byte, error) {
	reply, err := j.request(fmt.Sprintf(server.JSDirectGetLastBySubjectT, stream, subject), nil)
	if err != nil {
		return nil, err
	}
	if reply.Header.Get(server.JSSequence) == "" {
		return nil, store.ErrMissing
	}
	return reply.Data, nil
}

// all returns the messages of a stream that can be read, and its last sequence.
func (j *jetStream) all(stream string) (messages [][]byte, end uint64, err error) {
	ctx, cancel := j.context()
	defer cancel()
	state := j.streams[stream].CachedInfo().State
	for sequence := max(state.FirstSeq, 1); sequence <= state.LastSeq && uint64(len(messages)) < state.Msgs; sequence++ {
		m, err := j.streams[stream].GetMsg(ctx, sequence)
		if err == nil {
			messages = append(messages, m.Data)
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, 0, j.explain(err)
		}
	}
	return messages, state.LastSeq, nil
}

func (j *jetStream) subjects(stream string) ([]string, error) {
	ctx, cancel := j.context()
	defer cancel()
	info, err := j.streams[stream].Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return nil, j.explain(err)
	}
	subjects := make([]string, 0, len(info.State.Subjects))
	for subject := range info.State.Subjects {
		subjects = append(subjects, subject)
	}
	return subjects, nil
}

// serverLog ends alive when the server gives up, so that nobody waits for an answer that will not come.
type serverLog struct {
	alive context.Context
	die   context.CancelCauseFunc

	mu   sync.Mutex
	said []string
}

func newServerLog() *serverLog {
	l := new(serverLog)
	l.alive, l.die = context.WithCancelCause(context.Background())
	return l
}

func (l *serverLog) complaints() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.said)
}

func (l *serverLog) Fatalf(format string, args ...any) { l.die(fmt.Errorf(format, args...)) }

func (l *serverLog) Errorf(format string, args ...any) {
	if strings.Contains(format, "DISABLED") {
		l.die(fmt.Errorf(format, args...))
	}
	l.Warnf(format, args...)
}

func (l *serverLog) Warnf(format string, args ...any) {
	text := strings.TrimSpace(fmt.Sprintf(format, args...))
	// After a crash its index is out of date, which is no damage.
	if slices.ContainsFunc([]string{"checksum", "corrupt", "malformed", "Error "}, func(word string) bool { return strings.Contains(text, word) }) &&
		!strings.Contains(text, "Stream state") && !strings.Contains(text, "stream state") {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.said) < maxComplaints {
			l.said = append(l.said, text)
		}
	}
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}
