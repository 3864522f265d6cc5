package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	bucket   = "weir"
	leaseKey = "lease"
	replicas = 3
	// createTime allows for the election that a new bucket has.
	createTime = 10 * time.Second

	checkLeader = "check that most of the cluster's servers are up, so that JetStream has a leader, and that the login may use it"
)

// record is the value of the lease's key. Once it is released it has only Share.
type record struct {
	Node string `json:"node,omitempty"`
	// Run tells a node's process from an earlier one, and from another of that name.
	Run     string `json:"run,omitempty"`
	LeaseMS int64  `json:"lease_ms,omitempty"`
	// Share is handed from holder to holder. It tells this cluster's durable subscriptions from another's.
	Share string `json:"share"`
}

// sighting is one version of the record. Its revision is 0 if the key is missing.
type sighting struct {
	record
	revision uint64
}

// watch decides when a lease is free, and needs no clock to agree with another's.
//
// A holder counts its lease from before it sends a renewal, and a rival from after it
// has first read that renewal, and a tenth longer. Each write names the revision that it
// replaces, so one that comes after a renewal fails.
type watch struct {
	run   string
	last  sighting
	since time.Time
	// owed is how long the last holder that was seen may still count on the lease.
	owed time.Duration
}

// see takes what has just been read, and reports whether it may be replaced.
func (w *watch) see(now time.Time, s sighting) (free bool) {
	if s != w.last {
		w.last, w.since = s, now
	}
	switch {
	case s.revision == 0: // whoever deleted it has not told its holder
	case s.Run == "" || s.Run == w.run:
		w.owed = 0
	default:
		w.owed = time.Duration(min(s.LeaseMS, maxLease.Milliseconds())) * time.Millisecond * 11 / 10
	}
	return now.Sub(w.since) >= w.owed
}

// fence is when a lease runs out at its holder. Any goroutine may use it.
type fence struct{ until atomic.Pointer[time.Time] }

func (f *fence) extend(until time.Time) { f.until.Store(&until) }

// open asks the time of day too, which goes on while a machine is suspended.
func (f *fence) open() bool {
	now, until := time.Now(), *f.until.Load()
	return now.Before(until) && now.UnixNano() < until.UnixNano()
}

var errUnreadable = fmt.Errorf("the key %s in the bucket %s is no lease of weir's; remove the key, or give weir an account of its own", leaseKey, bucket)

// lease is the key in the cluster.
type lease struct {
	nc *nats.Conn
	kv jetstream.KeyValue
}

// openLease makes the bucket if there is none.
func openLease(ctx context.Context, js jetstream.JetStream, patience time.Duration) (lease, error) {
	looking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	kv, err := js.KeyValue(looking, bucket)
	switch {
	case errors.Is(err, jetstream.ErrBucketNotFound):
		return createLease(ctx, js)
	case err == nil:
		return lease{js.Conn(), kv}, nil
	}
	enabled, _ := js.Conn().ConnectedServerJetStream()
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case refused && refusal.ErrorCode == jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return lease{}, errors.New("the login's account has no JetStream, which holds the lease; give the account `jetstream: enabled`")
	case !enabled && js.Conn().IsConnected():
		return lease{}, errors.New("the server has no JetStream, which holds the lease; start each with --jetstream, or name servers that have it")
	}
	return lease{}, fmt.Errorf("cannot read the lease (%w); %s", err, checkLeader)
}

func createLease(ctx context.Context, js jetstream.JetStream) (lease, error) {
	ctx, cancel := context.WithTimeout(ctx, createTime)
	defer cancel()
	config := jetstream.KeyValueConfig{Bucket: bucket, Description: "Which weir node is active", Replicas: replicas, MaxBytes: 1 << 20}
	if js.Conn().ConnectedClusterName() == "" {
		config.Replicas = 1
	}
	kv, err := js.CreateKeyValue(ctx, config)
	if err != nil {
		return lease{}, fmt.Errorf("cannot make the bucket for the lease with %d replicas (%w); start more servers, or make it yourself with `nats kv add %s`", config.Replicas, err, bucket)
	}
	return lease{js.Conn(), kv}, nil
}

// read asks the bucket's leader. KeyValue.Get asks any replica, which may be behind, or silent.
func (l lease) read(ctx context.Context) (s sighting, err error) {
	var reply struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Revision uint64 `json:"seq"`
			Value    []byte `json:"data"`
		} `json:"message"`
	}
	msg, err := l.nc.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET.KV_"+bucket, []byte(`{"last_by_subj":"$KV.`+bucket+"."+leaseKey+`"}`))
	if err == nil {
		err = json.Unmarshal(msg.Data, &reply)
	}
	if reply.Error != nil && reply.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		err = reply.Error
	}
	switch value := reply.Message.Value; {
	case err != nil:
		return s, fmt.Errorf("cannot read the lease (%w); %s", err, checkLeader)
	case len(value) == 0: // it was never written, or has been deleted
		return s, nil
	case json.Unmarshal(value, &s.record) != nil || s.Share == "" || s.Run != "" && s.LeaseMS <= 0:
		return s, errUnreadable
	}
	s.revision = reply.Message.Revision
	return s, nil
}

// replace is not ok, and has no error, if another write came first.
func (l lease) replace(ctx context.Context, revision uint64, r record) (s sighting, ok bool, err error) {
	if s.record = r; revision == 0 {
		s.revision, err = l.kv.Create(ctx, leaseKey, toJSON(r))
	} else {
		s.revision, err = l.kv.Update(ctx, leaseKey, toJSON(r), revision)
	}
	if err != nil && !errors.Is(err, jetstream.ErrKeyExists) && !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return s, false, fmt.Errorf("cannot write the lease (%w); %s", err, checkLeader)
	}
	return s, err == nil, nil
}

// errTaken says that the key is no longer this run's.
var errTaken = errors.New("the lease is no longer this node's")

// rewrite replaces the run's own record. A write whose answer was lost may have changed its revision.
func (l lease) rewrite(ctx context.Context, own *sighting, r record) error {
	for {
		written, ok, err := l.replace(ctx, own.revision, r)
		if ok {
			*own = written
		}
		if ok || err != nil {
			return err
		}
		switch now, err := l.read(ctx); {
		case err != nil:
			return err
		case now.Run != own.Run:
			return errTaken
		case now.revision <= own.revision:
			return errors.New("an earlier write of the lease is still under way")
		default:
			*own = now
		}
	}
}

func toJSON[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // this package's values all have a JSON form
	}
	return text
}
