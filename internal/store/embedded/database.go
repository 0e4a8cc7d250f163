package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/webhooks/internal/store"
)

// Pebble exits after a failed write, and repeats a failed flush without a pause, so we stop short of a full disk.
const (
	spaceToWrite = 32 << 20
	spaceToOpen  = 8 << 20 // less, because only an open store can make room by removing its expired records
)

var errFull = fmt.Errorf("the disk of DATA_DIR is full: the store needs %d MiB free", spaceToWrite>>20)

// hasFree passes a file system that cannot tell its size.
func (s *embedded) hasFree(bytes uint64) bool {
	usage, err := s.files.GetDiskUsage(s.dir)
	return err != nil || usage.TotalBytes == 0 || usage.AvailBytes >= bytes
}

func (s *embedded) checkSpace() error {
	full := !s.hasFree(spaceToWrite)
	if s.full.Store(full); full {
		return errFull
	}
	return nil
}

// start opens the database and begins to load its filters. After an error it may be called again.
func (s *embedded) start(ctx context.Context) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			err = errFull
		}
		s.notOpen = err
	}()
	if s.db == nil {
		if err := s.openDatabase(); err != nil {
			return err
		}
	}
	if err := s.stampVersion(); err != nil {
		return err
	}
	found, err := s.findGenerations()
	if err != nil {
		return err
	}
	s.full.Store(!s.hasFree(spaceToWrite))
	s.workers.Go(func() { s.loadGenerations(ctx, found) })
	return nil
}

func (s *embedded) stampVersion() error {
	version, err := s.get([]byte{versionPrefix})
	switch {
	case err != nil:
		return err
	case version == nil:
		return s.db.Set([]byte{versionPrefix}, []byte(formatVersion), pebble.Sync)
	case string(version) != formatVersion:
		return fmt.Errorf("a newer release wrote it, in format %q; this one reads format %s", version, formatVersion)
	}
	return nil
}

func (s *embedded) openDatabase() (err error) {
	if err := s.lockDir(); err != nil {
		return err
	}
	if err := s.tryWriting(); err != nil {
		return err
	}
	if !s.hasFree(spaceToOpen) {
		return errFull
	}

	// Tuned for small random keys in little memory.
	options := &pebble.Options{
		FS:                    s.files,
		Lock:                  s.lock,
		Logger:                pebbleLogger{s.Log, s.Report},
		FormatMajorVersion:    pebble.FormatTableFormatV6, // Named, so that a newer Pebble does not bar a rollback.
		MemTableSize:          2 << 20,
		CacheSize:             5 << 20, // Two memtables are taken out of this.
		L0CompactionThreshold: 16,      // Random keys rewrite their whole generation, so compact seldom.
		L0StopWritesThreshold: 32,
	}
	options.Experimental.ReadSamplingMultiplier = -1 // Reads are too rare to be worth compacting for.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	s.db, err = pebble.Open(s.dir, options)
	return err
}

func (s *embedded) lockDir() (err error) {
	if s.lock != nil {
		return nil
	}
	if err := makeDir(s.files, s.dir); err != nil {
		return err
	}
	s.lock, err = pebble.LockDirectory(s.dir, s.files)
	if _, cannotCreate := errors.AsType[*fs.PathError](err); err == nil || cannotCreate {
		return err
	}
	return fmt.Errorf("another process is using it (%w): the embedded store means one process, "+
		"and replicas need STORE_URL to name a Postgres or a Redis", err)
}

// tryWriting finds what the free space does not show: a quota, a lack of inodes, or a missing permission.
func (s *embedded) tryWriting() error {
	name := s.files.PathJoin(s.dir, "write-test")
	file, err := s.files.Create(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 4096))
	return errors.Join(err, file.Close(), s.files.Remove(name))
}

// makeDir creates dir and any missing parent so that they survive a power cut.
func makeDir(files vfs.FS, dir string) error {
	if _, err := files.Stat(dir); !errors.Is(err, fs.ErrNotExist) || files.PathDir(dir) == dir {
		return err
	}
	if err := makeDir(files, files.PathDir(dir)); err != nil {
		return err
	}
	if err := files.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	parent, err := files.OpenDir(files.PathDir(dir))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// pebbleLogger puts Pebble's routine messages at debug level, and reports the errors of its flushes and compactions.
type pebbleLogger struct {
	log    *slog.Logger
	report store.Report
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.log.Debug("embedded store", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.report(store.OpCompact, fmt.Errorf(format, args...))
}

// Fatalf must not return, or Pebble would report the failed write as a success.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.log.Error("the embedded store cannot go on", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
