package testenv

import (
	"os"
	"syscall"
)

// Postgres and PgBouncer refuse to run as root, so root runs them as the user nobody.
const nobody = 65534

// cacheForNobody takes the place of root's own cache, which nobody else may enter.
const cacheForNobody = "/var/cache"

func (p program) runsAsNobody() bool { return p.refusesRoot && os.Geteuid() == 0 }

// giveToNobody hands over the server's folder, and has its programs run as nobody.
func (s *server) giveToNobody() error {
	s.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(s.dir, nobody, nobody)
}

// writeFile puts a file in the server's folder, for whichever user owns that.
func (s *server) writeFile(name, text string) error {
	err := os.WriteFile(s.path(name), []byte(text), 0o600)
	if err == nil && s.user != nil {
		err = os.Chown(s.path(name), nobody, nobody)
	}
	return err
}
