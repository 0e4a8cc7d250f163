package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"example.com/webhooks/tests/harness"
)

// usage is the CPU time of each party.
type usage struct {
	worker, broker, postgres time.Duration
	bench                    time.Duration // this process: the downstream, or the ingress's senders
}

// meter measures a stretch of a round.
type meter struct {
	workers  []int
	rabbit   int
	postgres []int // its first process, if the round has a Postgres
	began    time.Time
	before   usage
}

func (b *bench) meter(workers ...int) meter {
	m := meter{workers: workers, rabbit: b.rabbit.PID(), began: time.Now()}
	if b.postgres != nil {
		m.postgres = []int{b.postgres.PID()}
	}
	m.before = m.read()
	return m
}

func (m meter) read() usage {
	return usage{
		worker: cpu(m.workers...), broker: cpu(m.rabbit), postgres: cpu(m.postgres...), bench: ownCPU(os.Getpid()),
	}
}

// stop gives the rate of events since the meter began, and the CPU for each.
func (m meter) stop(events int) result {
	after, n := m.read(), time.Duration(events)
	return result{
		score: float64(events) / time.Since(m.began).Seconds(),
		peak:  peakMB(m.workers[0]),
		usage: usage{
			worker:   (after.worker - m.before.worker) / n,
			broker:   (after.broker - m.before.broker) / n,
			postgres: (after.postgres - m.before.postgres) / n,
			bench:    (after.bench - m.before.bench) / n,
		},
	}
}

// cpu returns the user and system time of the processes and their children.
func cpu(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		total += ownCPU(pid)
		for child := range strings.FieldsSeq(proc(pid, fmt.Sprintf("task/%d/children", pid))) {
			total += cpu(number(child))
		}
	}
	return total
}

// ownCPU includes the children that have ended, as those of Postgres do with their connections.
func ownCPU(pid int) time.Duration {
	const tick = 10 * time.Millisecond
	_, stat, _ := strings.Cut(proc(pid, "stat"), ") ")
	if fields := strings.Fields(stat); len(fields) > 14 {
		return time.Duration(number(fields[11])+number(fields[12])+number(fields[13])+number(fields[14])) * tick
	}
	return 0
}

// peakMB returns a process's largest resident size so far, or zero once it has ended.
func peakMB(pid int) int { return harness.PeakResident(pid) / 1e6 }

func proc(pid int, file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return string(text)
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
