package topology

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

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
	exists        bool // the queue does
	resumed       bool // an earlier run got as far as declaring the held queue
	deadline      time.Time
}

func (r *rebuild) name(suffix string) string { return r.queue.Name + suffix }
func (r *rebuild) held() string              { return r.name(heldSuffix) }
func (r *rebuild) detour() string            { return r.name(detourSuffix) }

func (r *rebuild) direct() rabbit.Binding {
	return rabbit.Binding{Exchange: r.name(switchSuffix), Queue: r.queue.Name}
}

// toHeld and toNew are the two directions in which events move.
func (r *rebuild) toHeld(from string) queues.Move {
	return queues.Move{From: from, To: r.held(), Names: r.names, Policy: r.policy}
}

func (r *rebuild) toNew(from string) queues.Move {
	return queues.Move{From: from, To: r.queue.Name, Names: r.names, Policy: r.policy, Sort: r.policy.Lanes > 1}
}

// strict reports whether no event may be left on the detour when the producers are switched back. With several lanes
// one may: it goes straight to its lane, and so stays ahead of the work queue.
func (r *rebuild) strict() bool {
	return r.policy.Ordered() && r.policy.Lanes == 1 && !r.options.AllowOvertaking
}

var (
	errOvertaken = errors.New("an event was still on the detour")
	errTooBusy   = errors.New("events arrive too fast to switch this ordered route back without one overtaking another. " +
		"Pause the producers for a few seconds, or accept that for the events of one instant with --allow-overtaking")
)

func (r *rebuild) run(ctx context.Context) error {
	if err := r.scaffold(ctx); err != nil {
		return err
	}
	for {
		err := steps(ctx,
			r.unless(refillingSuffix, r.divert, r.replace, r.marking(refillingSuffix)),
			r.unless(switchingSuffix, r.refill, r.marking(switchingSuffix), r.catchUp),
			r.switchBack,
		)
		if err == nil {
			return r.clear(ctx)
		}
		if !errors.Is(err, errOvertaken) {
			return err
		}
		if err := r.takeBack(ctx); err != nil {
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

// unless skips the steps when an earlier run has set the mark.
func (r *rebuild) unless(suffix string, list ...step) step {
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

// scaffold declares the held queue last. Once that exists the switch may have been thrown, and must not be set again.
func (r *rebuild) scaffold(ctx context.Context) error {
	t := rabbit.Topology{
		Exchanges: []rabbit.Exchange{
			{Name: r.detour(), Kind: "fanout"},
			{Name: r.name(switchSuffix), Kind: "fanout", Arguments: rabbit.Arguments{"alternate-exchange": r.detour()}},
		},
		Queues:   []rabbit.Queue{rabbit.KeepingQueue(r.detour(), r.names.Route)},
		Bindings: []rabbit.Binding{{Exchange: r.detour(), Queue: r.detour()}},
	}
	if !r.exists {
		t.Queues = append(t.Queues, r.queue)
	}
	if !r.resumed {
		t.Bindings = append(t.Bindings, r.direct())
	}
	if err := r.declare(ctx, t); err != nil {
		return err
	}
	return r.declare(ctx, rabbit.Topology{Queues: []rabbit.Queue{rabbit.KeepingQueue(r.held(), r.names.Route)}})
}

// divert sends new events to the detour. Until its last step they have two ways to the queue, and arrive once.
func (r *rebuild) divert(ctx context.Context) error {
	if err := queues.DeleteExchange(ctx, r.Conn, r.name(switchingSuffix)); err != nil {
		return err
	}
	for _, b := range r.inputs {
		if err := queues.Forward(ctx, r.Conn, b.Exchange, b.Key, r.name(switchSuffix)); err != nil {
			return err
		}
	}
	if err := errors.Join(queues.Unbind(ctx, r.Conn, r.inputs...), r.unbind(ctx, r.stale), settle(ctx)); err != nil {
		return err
	}
	r.stale = nil
	return queues.Unbind(ctx, r.Conn, r.direct())
}

// replace holds the old queues' events, oldest first, and puts empty new queues in their place.
func (r *rebuild) replace(ctx context.Context) error {
	total := 0
	for _, lane := range r.oldLanes { // only workers feed a lane, so one pass empties it
		moved, err := queues.Transfer(ctx, r.Conn, r.toHeld(lane))
		if err != nil {
			return err
		}
		total += moved
		if err := queues.DeleteEmptyQueue(ctx, r.Conn, lane); err != nil {
			return err
		}
	}
	moved, err := r.empty(ctx, r.toHeld(r.queue.Name))
	if err != nil {
		return err
	}
	r.report(Moved, "queue "+r.queue.Name, "%d events to %s", total+moved, r.held())
	if err := queues.DeleteEmptyQueue(ctx, r.Conn, r.queue.Name); err != nil {
		return err
	}
	if r.queue.Name == r.names.Queue() { // it is declared again if the route still has lanes
		if err := queues.DeleteExchange(ctx, r.Conn, r.names.LaneExchange()); err != nil {
			return err
		}
	}
	r.oldLanes = nil
	t := r.lanes
	t.Queues = append(slices.Clip(t.Queues), r.queue)
	return r.declare(ctx, t)
}

func (r *rebuild) refill(ctx context.Context) error {
	_, err := r.empty(ctx, r.toNew(r.held()))
	return err
}

// catchUp moves what is on the detour, for as long as it takes to find that empty if the order depends on it.
func (r *rebuild) catchUp(ctx context.Context) error {
	r.deadline = cmp.Or(r.deadline, time.Now().Add(r.options.Patience))
	for pass := 0; r.strict() || pass < maxPasses; pass++ {
		if r.strict() && !time.Now().Before(r.deadline) {
			return errors.Join(errTooBusy, queues.DeleteExchange(ctx, r.Conn, r.name(switchingSuffix)))
		}
		if moved, err := queues.Transfer(ctx, r.Conn, r.toNew(r.detour())); moved == 0 || err != nil {
			return err
		}
	}
	return nil
}

// switchBack lets the producers feed the new queue, and brings in the events that just missed it.
func (r *rebuild) switchBack(ctx context.Context) error {
	if err := errors.Join(r.bind(ctx, r.direct()), settle(ctx)); err != nil {
		return err
	}
	late, lateErr := r.Conn.Inspect(ctx, r.detour())
	held, heldErr := r.Conn.Inspect(ctx, r.held()) // not empty if a run died in takeBack
	if err := errors.Join(lateErr, heldErr); err != nil {
		return err
	}
	if held.Ready > 0 || late.Ready > 0 && r.strict() {
		return errOvertaken
	}
	_, err := r.empty(ctx, r.toNew(r.detour()))
	return err
}

// takeBack holds again, in order, all that is older than the producers' first event in the new queue. That leaves the
// queue as the old one was, and the rebuild can start over.
func (r *rebuild) takeBack(ctx context.Context) error {
	backlog := r.toHeld(r.queue.Name)
	backlog.OnlyMoved = true
	for _, move := range []queues.Move{backlog, r.toHeld(r.detour())} {
		if _, err := r.empty(ctx, move); err != nil {
			return err
		}
	}
	return queues.DeleteExchange(ctx, r.Conn, r.name(refillingSuffix))
}

// clear binds the inputs directly again. The held queue goes last, since it tells a later run that work is left.
func (r *rebuild) clear(ctx context.Context) error {
	if err := errors.Join(r.bind(ctx, r.inputs...), settle(ctx)); err != nil {
		return err
	}
	for _, suffix := range []string{switchSuffix, detourSuffix, refillingSuffix, switchingSuffix} {
		if err := queues.DeleteExchange(ctx, r.Conn, r.name(suffix)); err != nil {
			return err
		}
	}
	for _, queue := range []string{r.detour(), r.held()} {
		if err := queues.DeleteEmptyQueue(ctx, r.Conn, queue); err != nil {
			return err
		}
	}
	r.report(Rebuilt, "queue "+r.queue.Name, "")
	return nil
}
