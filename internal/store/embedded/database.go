package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/webhooks/internal/store"
)

// minFreeSpace is left for Pebble's own flushes. It cannot go on after a failed write, so writes stop short of that.
const minFreeSpace = 32 << 20

// database is Pebble, tuned for small random keys in little memory.
type database struct {
	*pebble.DB
	files vfs.FS
	dir   string
	lock  *pebble.Lock

	mu     sync.RWMutex // Pebble panics if it is read while or after it closes.
	closed bool
}

func openDatabase(files vfs.FS, dataDir string, log *slog.Logger) (*database, error) {
	d := &database{files: files, dir: files.PathJoin(dataDir, "store")}
	err := d.makeDir(d.dir)
	if err != nil {
		return nil, err
	}
	if d.lock, err = pebble.LockDirectory(d.dir, files); err != nil {
		if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
			return nil, err
		}
		return nil, fmt.Errorf("another process is using it (%w): the embedded store means one process, "+
			"and replicas need STORE_URL to name a Redis or Valkey server", err)
	}

	options := &pebble.Options{
		FS:                    files,
		Lock:                  d.lock,
		Logger:                pebbleLogger{log},
		FormatMajorVersion:    pebble.FormatTableFormatV6, // Named, so that a newer Pebble does not bar a rollback.
		MemTableSize:          2 << 20,
		CacheSize:             5 << 20, // Two memtables are taken out of this.
		L0CompactionThreshold: 16,      // Random keys rewrite their whole generation, so compact seldom.
		L0StopWritesThreshold: 32,
	}
	options.Experimental.ReadSamplingMultiplier = -1 // Reads are too rare to be worth compacting for.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	if d.DB, err = pebble.Open(d.dir, options); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	if err := d.stampVersion(); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// makeDir creates dir and any missing parent so that they survive a power cut.
func (d *database) makeDir(dir string) error {
	if _, err := d.files.Stat(dir); !errors.Is(err, fs.ErrNotExist) || d.files.PathDir(dir) == dir {
		return err
	}
	if err := d.makeDir(d.files.PathDir(dir)); err != nil {
		return err
	}
	if err := d.files.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	parent, err := d.files.OpenDir(d.files.PathDir(dir))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

func (d *database) stampVersion() error {
	version, err := d.get([]byte{versionPrefix})
	if errors.Is(err, pebble.ErrNotFound) {
		return d.Set([]byte{versionPrefix}, []byte(formatVersion), pebble.Sync)
	}
	if err == nil && string(version) != formatVersion {
		return fmt.Errorf("a newer release wrote it, in format %q; this one reads format %s", version, formatVersion)
	}
	return err
}

func (d *database) get(key []byte) ([]byte, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.closed {
		return nil, store.ErrClosed
	}
	value, closer, err := d.Get(key)
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// checkSpace passes a file system that cannot tell its size.
func (d *database) checkSpace() error {
	if usage, err := d.files.GetDiskUsage(d.dir); err == nil && usage.TotalBytes > 0 && usage.AvailBytes < minFreeSpace {
		return fmt.Errorf("the disk of DATA_DIR is full: the store in %s needs %d MiB free", d.dir, minFreeSpace>>20)
	}
	return nil
}

func (d *database) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	return errors.Join(d.Close(), d.lock.Close())
}

// pebbleLogger puts Pebble's routine messages at debug level.
type pebbleLogger struct{ log *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.log.Debug("embedded store", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.log.Error("the embedded store reports a fault", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return, or Pebble would report the failed write as a success.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.log.Error("the embedded store cannot go on", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
