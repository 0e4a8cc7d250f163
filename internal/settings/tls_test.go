package settings

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestPEMFilesAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	want := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(want.PrivateKey)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())

	for name, save := range map[string]func(string) (string, error){
		"plain":  func(text string) (string, error) { return text, nil },
		"CRLF":   func(text string) (string, error) { return strings.ReplaceAll(text, "\n", "\r\n"), nil },
		"BOM":    unicode.UTF8BOM.NewEncoder().String,
		"UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
	} {
		write := func(kind string, der []byte) string {
			path := filepath.Join(t.TempDir(), "file.pem")
			text, err := save(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			return path
		}
		certFile, keyFile := write("CERTIFICATE", want.Certificate[0]), write("PRIVATE KEY", key)

		pool, err := CertPool(certFile)
		require.NoError(t, err, name)
		assert.True(t, roots.Equal(pool), name)
		pairs, err := ClientCertificates(certFile, keyFile)
		require.NoError(t, err, name)
		assert.Equal(t, want.Certificate, pairs[0].Certificate, name)

		_, err = CertPool(keyFile)
		assert.ErrorContains(t, err, "holds no PEM certificate")
	}
}
