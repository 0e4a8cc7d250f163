package rabbit

import (
	"encoding/binary"
	"slices"

	"example.com/webhooks/internal/webhook"
)

// The broker passes on headers that the AMQP client refuses to read: nested too deeply, with too many elements, or
// pushed past the frame size by the broker's own additions. The client then drops the connection, and one such message
// would stop every route for good. So those headers are cut before the client sees them.

// The most that the client reads.
const (
	MaxTableDepth    = 32
	maxTableElements = 8192
)

// repairHeaderFrame returns the frame itself if the client can read it, and otherwise one without the headers at fault.
func repairHeaderFrame(frame []byte, frameMax int) []byte {
	before, table, after, ok := splitAtTable(frame)
	if !ok || len(frame) <= frameMax && readable(table, true, 0) {
		return frame
	}

	var fit []sizedHeader
	var cut []string
	encoded := map[string][]byte{}
	for len(table) > 0 {
		name, value, rest, ok := nextField(table, true)
		if !ok {
			break
		}
		if field := table[:len(table)-len(rest)]; !readableValue(value, 0) {
			cut = append(cut, string(name))
		} else if string(name) != webhook.HeaderCut {
			encoded[string(name)] = field
			fit = append(fit, sizedHeader{string(name), len(field)})
		}
		table = rest
	}
	for _, name := range overflow(fit, frameMax-len(before)-len(after)-4) {
		delete(encoded, name)
		cut = append(cut, name)
	}

	table = append([]byte{byte(len(webhook.HeaderCut))}, webhook.HeaderCut+"S"...)
	table = appendLong(table, []byte(cutNote(cut)))
	for _, field := range encoded {
		table = append(table, field...)
	}
	frame = append(appendLong(slices.Clone(before), table), after...)
	binary.BigEndian.PutUint32(frame[3:], uint32(len(frame)-frameOverhead))
	return frame
}

func appendLong(to, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(data))), data...)
}

// splitAtTable finds the headers among a frame's properties.
func splitAtTable(frame []byte) (before, table, after []byte, ok bool) {
	const flagsAt, contentType, contentEncoding, headers = frameStart + 12, 0x80, 0x40, 0x20
	if len(frame) <= flagsAt+2 || frame[flagsAt]&headers == 0 {
		return nil, nil, nil, false
	}
	at := flagsAt + 2
	for _, flag := range [...]byte{contentType, contentEncoding} {
		if frame[flagsAt]&flag != 0 && at < len(frame) {
			at += 1 + int(frame[at])
		}
	}
	if at+4 > len(frame) {
		return nil, nil, nil, false
	}
	end := at + 4 + int(binary.BigEndian.Uint32(frame[at:]))
	if end > len(frame) {
		return nil, nil, nil, false
	}
	return frame[:at], frame[at+4 : end], frame[end:], true
}

// readable reports whether the client can read the fields of a table (named) or an array.
func readable(fields []byte, named bool, depth int) bool {
	for count := 0; len(fields) > 0; count++ {
		_, value, rest, ok := nextField(fields, named)
		if !ok || count == maxTableElements || !readableValue(value, depth) {
			return false
		}
		fields = rest
	}
	return true
}

func readableValue(value []byte, depth int) bool {
	switch value[0] {
	case 'F', 'A':
		return depth < MaxTableDepth && readable(value[5:], value[0] == 'F', depth+1)
	case 'L': // some clients spell a 64-bit integer so, and the broker reads it as 'l'
		value[0] = 'l'
	}
	return true
}

// nextField splits off the first field. Its value starts with the type's letter.
func nextField(fields []byte, named bool) (name, value, rest []byte, ok bool) {
	if named {
		end := 1 + int(fields[0])
		if end >= len(fields) {
			return nil, nil, nil, false
		}
		name, fields = fields[1:end], fields[end:]
	}
	size := 1
	switch fields[0] {
	case 'V':
	case 't', 'b', 'B':
		size++
	case 's', 'u':
		size += 2
	case 'I', 'i', 'f':
		size += 4
	case 'D':
		size += 5
	case 'l', 'L', 'd', 'T':
		size += 8
	case 'S', 'x', 'F', 'A':
		if size += 4; size <= len(fields) {
			size += int(binary.BigEndian.Uint32(fields[1:]))
		}
	default:
		return nil, nil, nil, false
	}
	if size > len(fields) {
		return nil, nil, nil, false
	}
	return name, fields[:size], fields[size:], true
}
