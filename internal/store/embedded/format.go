package embedded

import (
	"encoding/binary"
	"time"

	"example.com/webhooks/internal/store"
)

// This file is what the store writes. Records outlive releases, so every later release must still read it.
//
// Integers are big-endian, and times are Unix milliseconds:
//
//	'd' generation(8) id(16)  ->  completed(8) digest(8)
//	'n' id(16)                ->  expires(8) value
//	'v'                       ->  formatVersion
const (
	formatVersion = "1"

	recordPrefix  = 'd'
	notePrefix    = 'n'
	versionPrefix = 'v'
)

type id = store.ID

const recordKeySize = 1 + 8 + len(id{})

// generationKey sorts before every record of the generation, and after those of earlier ones.
func generationKey(generation uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, recordKeySize), recordPrefix), generation)
}

func recordKey(generation uint64, id id) []byte { return append(generationKey(generation), id[:]...) }

func parseRecordKey(key []byte) (uint64, id, error) {
	if len(key) != recordKeySize {
		return 0, id{}, store.ErrUnreadable
	}
	return binary.BigEndian.Uint64(key[1:]), id(key[9:]), nil
}

func recordValue(completed time.Time, digest uint64) []byte {
	return binary.BigEndian.AppendUint64(appendTime(make([]byte, 0, 16), completed), digest)
}

func parseRecordValue(value []byte) (completed time.Time, digest uint64, err error) {
	completed, rest, err := cutTime(value)
	if err != nil || len(rest) != 8 {
		return time.Time{}, 0, store.ErrUnreadable
	}
	return completed, binary.BigEndian.Uint64(rest), nil
}

func noteKey(id id) []byte { return append([]byte{notePrefix}, id[:]...) }

func noteValue(expires time.Time, value []byte) []byte {
	return append(appendTime(nil, expires), value...)
}

// appendTime rounds up, so that nothing expires early.
func appendTime(b []byte, t time.Time) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(t.Add(time.Millisecond-1).UnixMilli()))
}

func cutTime(value []byte) (t time.Time, rest []byte, err error) {
	if len(value) < 8 {
		return time.Time{}, nil, store.ErrUnreadable
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(value))), value[8:], nil
}
