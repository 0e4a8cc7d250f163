package webhook

import (
	"archive/zip"
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"strings"
)

// MaxBody is the most bytes that a body may have once inflated.
const MaxBody = 64 << 20

// maxCodings bounds the work for a body that was compressed again and again.
const maxCodings = 3

// ErrOpaque is returned for a body in a content encoding that can be forwarded, but not read.
var ErrOpaque = errors.New("body has a content encoding other than gzip, deflate or zip")

var errTooLarge = fmt.Errorf("body inflates to more than %d MiB", MaxBody>>20)

// Coding returns the compressions that the content encoding names, as HTTP spells them, or "" if it names none.
func (b Body) Coding() string { return strings.Join(b.codings(), ", ") }

// codings skips whatever is not a compression. Many AMQP clients put a character set in the content encoding, and
// Spring AMQP puts both there: "gzip:UTF-8" or "gzip, UTF-8".
func (b Body) codings() (codings []string) {
	isSeparator := func(r rune) bool { return strings.ContainsRune(",:; \t\r\n\"", r) }
	for word := range strings.FieldsFuncSeq(strings.ToLower(b.ContentEncoding), isSeparator) {
		switch word = strings.TrimPrefix(strings.TrimPrefix(word, "application/"), "x-"); word {
		case "gzip", "deflate", "zip", "br", "zstd", "compress":
			codings = append(codings, word)
		case "zlib":
			codings = append(codings, "deflate")
		}
	}
	return codings
}

// InflatedSize returns the size of the body once inflated, up to [MaxBody], without holding it in memory. It is 0 for
// a body that is not compressed or does not inflate.
func (b Body) InflatedSize() int {
	codings := b.codings()
	if len(codings) == 0 {
		return 0
	}
	size, _ := measure(b.Bytes, codings)
	return size
}

// inflate measures the body first, so that it allocates once, and not at all for a body that is broken or too large.
func (b Body) inflate() ([]byte, error) {
	codings := b.codings()
	if len(codings) == 0 {
		return b.Bytes, nil
	}
	size, err := measure(b.Bytes, codings)
	if err != nil {
		return nil, err
	}
	plain := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = inflateTo(plain, b.Bytes, codings)
	return plain.Bytes(), err
}

func measure(compressed []byte, codings []string) (int, error) {
	switch size, err := inflateTo(io.Discard, compressed, codings); {
	case errors.Is(err, ErrOpaque):
		return 0, err
	case err != nil:
		return 0, fmt.Errorf("body does not inflate: %w", err)
	case size > MaxBody:
		return MaxBody, errTooLarge
	default:
		return int(size), nil
	}
}

// inflateTo stops one byte after MaxBody.
func inflateTo(w io.Writer, compressed []byte, codings []string) (size int64, err error) {
	if len(codings) > maxCodings {
		return 0, ErrOpaque
	}
	var r io.Reader = bytes.NewReader(compressed)
	for _, coding := range codings {
		switch {
		case coding == "gzip" || coding == "deflate":
			r, err = openDeflated(r, coding)
		case coding == "zip" && len(codings) == 1:
			r, err = openZip(compressed)
		default:
			err = ErrOpaque
		}
		if err != nil {
			return 0, err
		}
		r = io.LimitReader(r, MaxBody+1)
	}
	return io.Copy(w, r)
}

// openDeflated trusts the first bytes over the label. HTTP and Spring AMQP list two codings in opposite orders, and
// "deflate" has zlib's header from Java and Python but none from .NET and PHP.
func openDeflated(r io.Reader, coding string) (io.Reader, error) {
	in := bufio.NewReader(r)
	switch start, err := in.Peek(2); {
	case err != nil:
		return nil, err
	case start[0]&0x0f == 8 && (int(start[0])<<8|int(start[1]))%31 == 0: // RFC 1950, section 2.2
		return zlib.NewReader(in)
	case coding == "gzip" || string(start) == "\x1f\x8b":
		return gzip.NewReader(in)
	}
	return flate.NewReader(in), nil
}

// openZip reads an archive of one file, as Spring AMQP's ZipPostProcessor writes it.
func openZip(compressed []byte) (io.Reader, error) {
	archive, err := zip.NewReader(bytes.NewReader(compressed), int64(len(compressed)))
	if err != nil {
		return nil, err
	}
	if len(archive.File) != 1 {
		return nil, fmt.Errorf("the zip archive has %d files, not one", len(archive.File))
	}
	return archive.File[0].Open()
}
