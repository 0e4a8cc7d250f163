package gate

import "container/list"

// lines has a line of tickets for each key that is in use. Only the first of a line may go ahead. A route has one
// for order keys and one for ids.
type lines map[string]*list.List

// place is a ticket's place in a line.
type place struct {
	lines   lines
	key     string
	element *list.Element
}

func (l lines) join(key string, t *Ticket) place {
	line := l[key]
	if line == nil {
		line = list.New()
		l[key] = line
	}
	return place{l, key, line.PushBack(t)}
}

func (p *place) joined() bool { return p.element != nil }

func (p *place) first() bool { return !p.joined() || p.element.Prev() == nil }

func (p *place) second() bool { return !p.first() && p.element.Prev().Prev() == nil }

// leave wakes whichever ticket is then first.
func (p *place) leave() {
	line := p.lines[p.key]
	line.Remove(p.element)
	if p.element = nil; line.Len() == 0 {
		delete(p.lines, p.key)
	} else {
		ticketAt(line.Front()).signal()
	}
}
