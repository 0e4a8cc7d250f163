package redis

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"example.com/webhooks/internal/store"
)

// Export calls each for every record and note of the namespace, and may do so twice for some. It changes nothing.
func Export(ctx context.Context, server Server, config store.Config, each func(store.Entry) error) error {
	option, problems := server.option()
	if problems != nil {
		return problems
	}
	s := &redisStore{Config: config, conn: &conn{option: option}}
	defer s.conn.close()

	var refused error // by each, and so not Redis's
	err := s.conn.use(func(c rueidis.Client) error {
		for _, node := range c.Nodes() { // A scan covers one node of a cluster.
			for page, first := (rueidis.ScanEntry{}), true; first || page.Cursor != 0; first = false {
				var err error
				scan := node.B().Scan().Cursor(page.Cursor).Match(s.Namespace + ":*").Count(1000).Build()
				if page, err = node.Do(ctx, scan).AsScanEntry(); err != nil {
					return err
				}
				entries, err := s.read(ctx, c, page.Elements)
				if err != nil {
					return err
				}
				for _, e := range entries {
					if refused = each(e); refused != nil {
						return nil
					}
				}
			}
		}
		return nil
	})
	return cmp.Or(refused, err)
}

// read returns the records and notes among the keys of those names.
func (s *redisStore) read(ctx context.Context, c rueidis.Client, names []string) (entries []store.Entry, err error) {
	var commands rueidis.Commands
	for _, name := range names {
		commands = append(commands, c.B().Get().Key(name).Build(), c.B().Pttl().Key(name).Build())
	}
	answers := c.DoMulti(ctx, commands...)
	for i, name := range names {
		recordKey, isRecord := strings.CutPrefix(name, s.recordKey(""))
		noteKey, isNote := strings.CutPrefix(name, s.noteKey(""))
		if !isRecord && !isNote {
			continue
		}
		value, valueErr := stringOrNil(answers[2*i])
		ttl, err := answers[2*i+1].AsInt64()
		if err = cmp.Or(valueErr, err); err != nil {
			return nil, err
		}
		expires := time.Now().Add(time.Duration(ttl) * time.Millisecond)
		if hex, done := strings.CutPrefix(string(value), donePrefix); isRecord && done {
			digest, err := strconv.ParseUint(hex, 16, 64)
			if err != nil {
				return nil, store.ErrUnreadable
			}
			entries = append(entries, store.Entry{ID: store.NewID(s.Namespace, recordKey), Expires: expires, Digest: digest})
		} else if isNote && value != nil {
			entries = append(entries, store.Entry{ID: store.NewID(s.Namespace, noteKey), Expires: expires, Note: value})
		}
	}
	return entries, nil
}
