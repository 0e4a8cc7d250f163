package topology

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/ops/queues"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// What a rebuild puts beside its queue, for as long as it lasts.
const (
	heldSuffix      = ".held"      // a queue for the old queue's events
	detourSuffix    = ".detour"    // an exchange and a queue for those that arrive meanwhile
	switchSuffix    = ".switch"    // an exchange that feeds the queue if that is bound to it, and else the detour
	refillingSuffix = ".refilling" // a mark: the new queue is there
	switchingSuffix = ".switching" // a mark: producers may be feeding it
)

// rebuild replaces one queue, and a work queue's lanes, while events keep arriving.
//
// Binding a second queue before unbinding the first would double events, and the other way round would lose them. So
// the inputs go through a switch, whose alternate exchange is the detour: adding or removing its one binding moves
// them all at once. Every step can be repeated, and the marks tell a later run where to go on.
type rebuild struct {
	*Manager
	names   rabbit.Names
	policy  webhook.Policy
	options MigrateOptions

	queue         rabbit.Queue
	inputs, stale []rabbit.Binding
	oldLanes      []string
	lanes         rabbit.Topology
	isWork        bool // it is a route's work queue
	exists        bool // the queue does
	resumed       bool // an earlier run got as far as declaring the held queue
	deadline      time.Time
}

func (r *rebuild) name(suffix string) string { return r.queue.Name + suffix }
func (r *rebuild) heldQueue() string         { return r.name(heldSuffix) }
func (r *rebuild) detour() string            { return r.name(detourSuffix) }

func (r *rebuild) switchToQueue() rabbit.Binding {
	return rabbit.Binding{Exchange: r.name(switchSuffix), Queue: r.queue.Name}
}

// needsGap reports whether no event may be left on the detour when the producers are switched back. With several lanes
// one may: it goes straight to its lane, and so stays ahead of the work queue.
func (r *rebuild) needsGap() bool {
	return r.policy.Ordered() && r.policy.Lanes == 1 && !r.options.AllowOvertaking
}

var (
	errOvertaken = errors.New("an event was still on the detour")
	errTooBusy   = errors.New("events arrive too fast to switch this ordered route back without one overtaking another. " +
		"Pause the producers for a few seconds, or accept that for the events of one instant with --allow-overtaking")
)

func (r *rebuild) run(ctx context.Context) error {
	if err := r.declareTemporary(ctx); err != nil {
		return err
	}
	for {
		err := steps(ctx,
			r.unlessMarked(refillingSuffix, r.divert, r.replace, r.marking(refillingSuffix)),
			r.unlessMarked(switchingSuffix, r.refill, r.marking(switchingSuffix), r.catchUp),
			r.switchBack,
		)
		if err == nil {
			return r.cleanUp(ctx)
		}
		if !errors.Is(err, errOvertaken) {
			return err
		}
		if err := r.undoRefill(ctx); err != nil {
			return err
		}
	}
}

type step = func(context.Context) error

// steps runs each in turn, up to the first that fails.
func steps(ctx context.Context, list ...step) error {
	for _, step := range list {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// unlessMarked skips the steps when an earlier run has set the mark.
func (r *rebuild) unlessMarked(suffix string, list ...step) step {
	return func(ctx context.Context) error {
		if done, err := r.Conn.HasExchange(ctx, r.name(suffix)); done || err != nil {
			return err
		}
		return steps(ctx, list...)
	}
}

func (r *rebuild) marking(suffix string) step {
	return func(ctx context.Context) error { return r.mark(ctx, r.name(suffix)) }
}

// declareTemporary declares the held queue last. Once that exists the switch may have been thrown, and must stay so.
func (r *rebuild) declareTemporary(ctx context.Context) error {
	t := rabbit.Topology{
		Exchanges: []rabbit.Exchange{
			{Name: r.detour(), Kind: "fanout"},
			{Name: r.name(switchSuffix), Kind: "fanout", Arguments: rabbit.Arguments{"alternate-exchange": r.detour()}},
		},
		Queues:   []rabbit.Queue{r.temporary(r.detour())},
		Bindings: []rabbit.Binding{{Exchange: r.detour(), Queue: r.detour()}},
	}
	if !r.exists {
		t.Queues = append(t.Queues, r.queue)
	}
	if !r.resumed {
		t.Bindings = append(t.Bindings, r.switchToQueue())
	}
	if err := r.Conn.Declare(ctx, t); err != nil {
		return err
	}
	return r.Conn.Declare(ctx, rabbit.Topology{Queues: []rabbit.Queue{r.temporary(r.heldQueue())}})
}

// temporary returns a queue that parks what a policy would make it drop.
func (r *rebuild) temporary(name string) rabbit.Queue {
	q := rabbit.StorageQueue(name, r.names.Route)
	maps.Copy(q.Arguments, r.names.DeadLetterTo(rabbit.KeyBroker))
	return q
}

// divert sends new events to the detour. Until its last step they have two ways to the queue, and arrive once.
func (r *rebuild) divert(ctx context.Context) error {
	if err := r.deleteExchange(ctx, r.name(switchingSuffix)); err != nil {
		return err
	}
	for _, b := range r.inputs {
		toSwitch := func(ch *amqp.Channel) error {
			return ch.ExchangeBind(r.name(switchSuffix), b.Key, b.Exchange, false, nil)
		}
		if err := r.Conn.Ask(ctx, "exchange "+r.name(switchSuffix), toSwitch); err != nil {
			return err
		}
	}
	if err := errors.Join(r.unbind(ctx, r.inputs...), r.unbindAndReport(ctx, r.stale), settle(ctx)); err != nil {
		return err
	}
	r.stale = nil
	return r.unbind(ctx, r.switchToQueue())
}

// replace holds the old queues' events, oldest first, and puts empty new queues in their place.
func (r *rebuild) replace(ctx context.Context) error {
	total := 0
	for _, lane := range r.oldLanes { // only workers feed a lane, so one pass empties it
		moved, err := r.move(ctx, lane, r.toHeld)
		if err != nil {
			return err
		}
		total += moved
		if err := queues.DeleteEmptyQueue(ctx, r.Conn, lane); err != nil {
			return err
		}
	}
	moved, err := r.empty(ctx, r.queue.Name, r.toHeld)
	if err != nil {
		return err
	}
	r.report(Moved, "queue "+r.queue.Name, "%d events to %s", total+moved, r.heldQueue())
	if err := queues.DeleteEmptyQueue(ctx, r.Conn, r.queue.Name); err != nil {
		return err
	}
	if r.queue.Name == r.names.Queue() { // it is declared again if the route still has lanes
		if err := r.deleteExchange(ctx, r.names.LaneExchange()); err != nil {
			return err
		}
	}
	r.oldLanes = nil
	t := r.lanes
	t.Queues = append(slices.Clip(t.Queues), r.queue)
	return r.Conn.Declare(ctx, t)
}

func (r *rebuild) refill(ctx context.Context) error {
	_, err := r.empty(ctx, r.heldQueue(), r.toNew)
	return err
}

// catchUp moves what is on the detour, for as long as it takes to find that empty if the order depends on it.
func (r *rebuild) catchUp(ctx context.Context) error {
	r.deadline = cmp.Or(r.deadline, time.Now().Add(r.options.Patience))
	for pass := 0; r.needsGap() || pass < maxPasses; pass++ {
		if r.needsGap() && !time.Now().Before(r.deadline) {
			return errors.Join(errTooBusy, r.deleteExchange(ctx, r.name(switchingSuffix)))
		}
		if moved, err := r.move(ctx, r.detour(), r.toNew); moved == 0 || err != nil {
			return err
		}
	}
	return nil
}

// switchBack lets the producers feed the new queue, and brings in the events that just missed it.
func (r *rebuild) switchBack(ctx context.Context) error {
	if err := errors.Join(r.bind(ctx, r.switchToQueue()), settle(ctx)); err != nil {
		return err
	}
	late, lateErr := r.Conn.Inspect(ctx, r.detour())
	held, heldErr := r.Conn.Inspect(ctx, r.heldQueue()) // not empty if a run died in undoRefill
	if err := errors.Join(lateErr, heldErr); err != nil {
		return err
	}
	if held.Ready > 0 || late.Ready > 0 && r.needsGap() {
		return errOvertaken
	}
	_, err := r.empty(ctx, r.detour(), r.toNew)
	return err
}

// undoRefill holds again, in order, all that is older than the producers' first event in the new queue. That leaves the
// queue as the old one was, and the rebuild can start over.
func (r *rebuild) undoRefill(ctx context.Context) error {
	_, err := r.move(ctx, r.queue.Name, func(original *queues.Message) (rabbit.Outgoing, bool) {
		out, _ := r.toHeld(original)
		return out, original.Exchange == "" // a producer's event has come through an exchange
	})
	if err != nil {
		return err
	}
	if _, err := r.empty(ctx, r.detour(), r.toHeld); err != nil {
		return err
	}
	return r.deleteExchange(ctx, r.name(refillingSuffix))
}

// cleanUp binds the inputs directly again. The held queue goes last, since it tells a later run that work is left.
func (r *rebuild) cleanUp(ctx context.Context) error {
	if err := errors.Join(r.bind(ctx, r.inputs...), settle(ctx)); err != nil {
		return err
	}
	for _, suffix := range []string{switchSuffix, detourSuffix, refillingSuffix, switchingSuffix} {
		if err := r.deleteExchange(ctx, r.name(suffix)); err != nil {
			return err
		}
	}
	for _, queue := range []string{r.detour(), r.heldQueue()} {
		if err := queues.DeleteEmptyQueue(ctx, r.Conn, queue); err != nil {
			return err
		}
	}
	r.report(Rebuilt, "queue "+r.queue.Name, "")
	return nil
}
