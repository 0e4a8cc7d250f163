package testenv

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var kept sync.Map

// keep stops the garbage collector from closing c while this program runs.
func keep(c io.Closer) { kept.Store(c, nil) }

// FreePort returns a loopback TCP port that stays free across a server's restarts. It lies below the range that the
// kernel gives to clients, and holding its UDP twin keeps other test processes from choosing it.
func FreePort() (int, error) {
	for range 1000 {
		port := 20000 + rand.IntN(12000)
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		if !canListen(port) {
			_ = claim.Close()
			continue
		}
		keep(claim)
		return port, nil
	}
	return 0, errors.New("no free loopback port")
}

// canListen lets no process start meanwhile, since that would keep the port open until its exec.
func canListen(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := net.Listen("tcp", loopback(port))
	return err == nil && probe.Close() == nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func listens(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	return err == nil && conn.Close() == nil
}
