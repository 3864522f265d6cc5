package jet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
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
	patience = time.Minute
	// compactEvery is how often JetStream shrinks the blocks that are less than half in use.
	compactEvery = 10 * time.Second

	batchMessages, batchBytes = 4096, 4 << 20
)

var errNoMessage = errors.New("a message that JetStream lists is not in its files")

// unknownSpace leaves it to the quota, and to the disk's own errors.
var unknownSpace = store.Space{Free: 1 << 60, Total: 1 << 60}

// jetStream is a server, and our connection to it.
type jetStream struct {
	server  *server.Server
	conn    *nats.Conn
	streams map[string]*stream
	log     *serverLog
}

type stream struct {
	jetstream.Stream
	names blockNames
}

func startJetStream(dir string) (*jetStream, error) {
	s, err := server.NewServer(&server.Options{
		ServerName: "weir-store", DontListen: true, NoSigs: true, MaxPayload: maxMessageBytes, MaxPending: 4 * maxMessageBytes,
		JetStream: true, StoreDir: dir, SyncAlways: true, JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: 1,
		SyncInterval: compactEvery, DisableJetStreamBanner: true,
	})
	if err != nil {
		return nil, err
	}
	j := &jetStream{server: s, streams: map[string]*stream{}, log: newServerLog()}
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
	for _, name := range allStreams {
		files := streamDirIn(dir, name)
		s, err := js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			if _, err := os.Stat(filepath.Join(files.path, server.JetStreamMetaFile)); err == nil {
				return errors.New(*j.log.warning.Load())
			}
			s, err = js.CreateStream(ctx, jetstream.StreamConfig{
				Name: name, Subjects: []string{name + ".*"}, AllowDirect: true,
				// No limit, but it halves the blocks to 4 MiB.
				MaxMsgsPerSubject: math.MaxInt32,
			})
		}
		if err != nil {
			return j.explain(err)
		}
		j.streams[name] = &stream{s, blockNames{streamDir: files}}
	}
	return j.streams[logStream].names.syncParents(dir)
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

func (j *jetStream) publish(stream string, id uint64, data []byte) (sequence uint64, err error) {
	reply, err := j.request(subjectIn(stream, id), data)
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
	return ack.Sequence, j.streams[stream].names.sync()
}

// purge removes the messages on a subject, those before a sequence, or with neither all.
func (j *jetStream) purge(stream, subject string, before uint64) error {
	ctx, cancel := j.context()
	defer cancel()
	j.streams[stream].names.next = ""
	return j.explain(j.streams[stream].Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(before)))
}

// all returns the messages of a stream, and its last sequence. It asks for many at once, since a log may have 50,000.
func (j *jetStream) all(stream string) (messages [][]byte, end uint64, err error) {
	ctx, cancel := j.context()
	defer cancel()
	info, err := j.streams[stream].Info(ctx)
	if err != nil {
		return nil, 0, j.explain(err)
	}
	replies, err := j.conn.SubscribeSync(j.conn.NewInbox())
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = replies.Unsubscribe() }() // it fails only once the connection has gone
	for next := max(info.State.FirstSeq, 1); uint64(len(messages)) < info.State.Msgs; {
		request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, next, batchMessages, batchBytes)
		if err := j.conn.PublishRequest(fmt.Sprintf(server.JSDirectMsgGetT, stream), replies.Subject, request); err != nil {
			return nil, 0, err
		}
		for from := next; ; {
			m, err := replies.NextMsgWithContext(ctx)
			if err != nil {
				return nil, 0, j.explain(err)
			}
			if sequence, err := strconv.ParseUint(m.Header.Get(server.JSSequence), 10, 64); err == nil {
				messages, next = append(messages, m.Data), sequence+1
			} else if next > from { // the end of the batch
				break
			} else {
				return nil, 0, fmt.Errorf("%w: number %d of %s", errNoMessage, next, stream)
			}
		}
	}
	return messages, info.State.LastSeq, nil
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
