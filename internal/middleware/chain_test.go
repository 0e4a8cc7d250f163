package middleware

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/goleak"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/gate"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/webhook"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errFailed = errors.New("failed")
	names     = rabbit.Names{Namespace: "w", Route: "r"}
)

// rig is a whole chain, for a route named r, with a store in memory. It plays the subscriber's part and the broker's.
type rig struct {
	Chain
	t       *testing.T
	store   *faultyStore
	abort   context.CancelFunc
	log     strings.Builder
	copyErr error
	publish func(*message.Message) error

	mu     sync.Mutex
	fates  map[*message.Message][]delivery.Fate
	copies []delivery.Fate
}

func newRig(t *testing.T, handler message.NoPublishHandlerFunc, opts ...webhook.Option) *rig {
	r := &rig{t: t, store: &faultyStore{Store: store.NewMemory()}, fates: map[*message.Message][]delivery.Fate{}}
	config := Config{
		Gate: new(gate.Gate), Store: r.store, Retention: time.Hour, Log: slog.New(slog.NewTextHandler(&r.log, nil)),
		Scrub: strings.NewReplacer("hunter2", "***").Replace,
		Observers: []Observer{func(msg *message.Message, fate delivery.Fate) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.fates[msg] = append(r.fates[msg], fate)
		}},
	}
	config.Life, r.abort = context.WithCancel(t.Context())
	opts = append([]webhook.Option{webhook.Retry(time.Second, time.Minute), webhook.Timeout(time.Minute)}, opts...)
	r.Chain = config.Chain(webhook.Raw("r", "a.*", handler, opts...), names)
	return r
}

func (r *rig) Copy(fate delivery.Fate) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.copies = append(r.copies, fate)
	return r.copyErr
}

func (r *rig) Publish(_ string, msg *message.Message) error { return r.publish(msg) }

// event is a message and what the broker says of it. Its routing key is a.b unless it has another.
type event struct {
	delivery.Delivery
	ctx      context.Context
	id, body string
	header   message.Metadata
}

func (r *rig) admit(e event) *message.Message {
	if e.ctx == nil {
		e.ctx = r.t.Context()
	}
	if e.RoutingKey == "" {
		e.RoutingKey = "a.b"
	}
	msg := message.NewMessageWithContext(e.ctx, e.id, []byte(e.body))
	msg.Metadata, e.Broker, e.Queue = e.header, r, names.Queue()
	r.Admit(msg, e.Delivery)
	return msg
}

// handle returns the last fate of an admitted message, and checks that only an interrupted one is nacked.
func (r *rig) handle(msg *message.Message) delivery.Fate {
	acked := r.Handle(msg) == nil
	r.mu.Lock()
	defer r.mu.Unlock()
	fate := r.fates[msg][len(r.fates[msg])-1]
	if acked == (fate.Outcome == webhook.Interrupted) {
		r.t.Errorf("acked is %v for the outcome %s", acked, fate.Outcome)
	}
	return fate
}

func (r *rig) deliver(e event) delivery.Fate { return r.handle(r.admit(e)) }

func returning(err error) message.NoPublishHandlerFunc {
	return func(*message.Message) error { return err }
}

func notCalled(t *testing.T) message.NoPublishHandlerFunc {
	return func(*message.Message) error {
		t.Error("the handler ran")
		return nil
	}
}

// faultyStore fails its first calls.
type faultyStore struct {
	store.Store
	failedClaims, failedRecords int
}

func (f *faultyStore) Claim(ctx context.Context, key string) (store.Claim, error) {
	if f.failedClaims > 0 {
		f.failedClaims--
		return store.Claim{}, errFailed
	}
	return f.Store.Claim(ctx, key)
}

func (f *faultyStore) Complete(ctx context.Context, key string, digest uint64) error {
	if f.failedRecords > 0 {
		f.failedRecords--
		return errFailed
	}
	return f.Store.Complete(ctx, key, digest)
}
