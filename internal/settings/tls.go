package settings

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// CertPool reads a file of PEM certificates. With no path it returns nil, which stands for the system's roots.
func CertPool(path string) (pool *x509.CertPool, err error) {
	if path != "" {
		var pem string
		pem, err = readText(path)
		if pool = x509.NewCertPool(); err == nil && !pool.AppendCertsFromPEM([]byte(pem)) {
			err = fmt.Errorf("%s holds no PEM certificate", path)
		}
	}
	return pool, err
}

// ClientCertificates reads a PEM certificate and its key, and returns none when neither path is set.
func ClientCertificates(certPath, keyPath string) ([]tls.Certificate, error) {
	if certPath == "" && keyPath == "" {
		return nil, nil
	}
	cert, certErr := readText(certPath)
	key, keyErr := readText(keyPath)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	return []tls.Certificate{pair}, err
}
