package forward

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"runtime"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	maxAnswerHead = 256 << 10
	maxAnswerBody = 64 << 10 // a 2xx counts once this much has come, however much more there is

	// excerptWait is how long the body of a failure may take. The status has already decided the event's fate.
	excerptWait = time.Second
)

var (
	errHungUp       = errors.New("the connection closed before the answer was complete")
	errNotHTTP      = errors.New("the answer is not valid HTTP/1.1")
	errHeadTooLarge = errors.New("the answer has more than 256 KiB of headers")
)

// conn is an HTTP/1.1 connection, used by one call at a time.
type conn struct {
	stream    net.Conn // the socket, or TLS over it
	close     func()   // closes the socket, which never blocks, and ends any read or write
	idleSince time.Time

	reader  *bufio.Reader
	readErr error
	head    fasthttp.ResponseHeader
	body    io.LimitedReader
}

func newConn(socket net.Conn) *conn {
	c := &conn{stream: socket, close: func() { _ = socket.Close() }}
	c.reader = bufio.NewReader(c)
	return c
}

// Read remembers the network's error, since the parser's own errors quote the answer and cannot be shown.
func (c *conn) Read(p []byte) (n int, err error) {
	n, c.readErr = c.stream.Read(p)
	return n, c.readErr
}

func (c *conn) roundTrip(req *request) (answer, error) {
	if req.tail == nil {
		// A busy worker then makes its writes back to back, which wakes the server less often, and finds its answers
		// waiting, which saves an empty read. In an idle one a yield returns at once.
		runtime.Gosched()
		if _, err := c.stream.Write(req.head); err != nil {
			return answer{}, err
		}
		runtime.Gosched()
		return c.readAnswer()
	}

	// A server may refuse a large body without reading it, so listen while it is being written.
	var writing sync.WaitGroup
	var writeErr error
	writing.Go(func() { _, writeErr = (&net.Buffers{req.head, req.tail}).WriteTo(c.stream) })
	ans, err := c.readAnswer()
	if err != nil || !ans.ok() {
		c.close()
		writing.Wait()
		ans.keepAlive = false
		return ans, err
	}
	// An early 2xx still gets the whole body, unless the server itself hangs up.
	writing.Wait()
	if errors.Is(writeErr, net.ErrClosed) {
		return ans, writeErr
	}
	ans.keepAlive = ans.keepAlive && writeErr == nil
	return ans, nil
}

func (c *conn) readAnswer() (answer, error) {
	if err := c.readHead(); err != nil {
		return answer{}, err
	}
	ans := answer{status: c.head.StatusCode()}
	keepAlive := !c.head.ConnectionClose() && ans.status != http.StatusSwitchingProtocols
	body := c.openBody()

	if !ans.ok() {
		_ = c.stream.SetReadDeadline(time.Now().Add(excerptWait)) // fails only once closed, as the reads then do
		defer func() { _ = c.stream.SetReadDeadline(time.Time{}) }()
		ans.retryAfter = string(c.head.Peek("Retry-After"))
		var err error
		if ans.start, err = io.ReadAll(io.LimitReader(body, excerptFrom)); err != nil {
			return ans, nil //nolint:nilerr // the status stands without its body
		}
	}
	ended, err := c.drain(body)
	if err != nil && ans.ok() {
		return ans, c.explain()
	}
	// Bytes beyond the answer's end would be taken for the next one.
	ans.keepAlive = keepAlive && ended && c.reader.Buffered() == 0
	return ans, nil
}

// readHead reads the status and headers of the final answer, past any interim ones.
func (c *conn) readHead() error {
	for {
		// fasthttp would report the status 000 as 200.
		if start, err := c.reader.Peek(len("HTTP/1.1 0")); err != nil || bytes.HasSuffix(start, []byte(" 0")) {
			return c.explain()
		}
		err := c.head.Read(c.reader)
		_, full := errors.AsType[*fasthttp.ErrSmallBuffer](err)
		switch status := c.head.StatusCode(); {
		case full && c.reader.Size() >= maxAnswerHead:
			return errHeadTooLarge
		case full: // nothing was consumed, so a larger buffer can start again
			c.reader = bufio.NewReaderSize(c.reader, 4*c.reader.Size())
		case err != nil:
			return c.explain()
		case status >= http.StatusOK || status == http.StatusSwitchingProtocols:
			return nil
		}
	}
}

// The values of fasthttp's ContentLength that are not lengths.
const (
	chunked    = -1
	untilClose = -2
)

func (c *conn) bodyLength() int {
	if status := c.head.StatusCode(); status < 200 || status == http.StatusNoContent || status == http.StatusNotModified {
		return 0
	}
	return c.head.ContentLength()
}

// openBody returns the answer's body, up to the size cap.
func (c *conn) openBody() io.Reader {
	c.body = io.LimitedReader{R: c.reader, N: maxAnswerBody}
	switch length := c.bodyLength(); length {
	case chunked:
		c.body.R = httputil.NewChunkedReader(c.reader)
	case untilClose:
	default:
		c.body.N = min(c.body.N, int64(length))
	}
	return &c.body
}

// drain reads the rest of the body, and reports whether that left the connection at the end of the answer.
func (c *conn) drain(body io.Reader) (ended bool, err error) {
	if _, err := io.Copy(io.Discard, body); err != nil {
		return false, err
	}
	switch length := c.bodyLength(); {
	case length == chunked:
		return c.body.N > 0 && c.head.ReadTrailer(c.reader) == nil, nil
	case length == untilClose:
		return false, nil
	case c.body.N > 0:
		return false, io.ErrUnexpectedEOF
	default:
		return length <= maxAnswerBody, nil
	}
}

// explain says why the answer could not be read.
func (c *conn) explain() error {
	switch {
	case c.readErr == nil:
		return errNotHTTP
	case errors.Is(c.readErr, io.EOF):
		return errHungUp
	}
	return c.readErr
}
