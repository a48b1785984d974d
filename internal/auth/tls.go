package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
)

// ServerTLS returns a configuration that gives each new connection the
// certificate now in its PEM files. With a clientCAFile, clients must show a
// certificate that it signed.
func ServerTLS(certFile, keyFile, clientCAFile string, logger *slog.Logger) (*tls.Config, error) {
	paths := []string{certFile, keyFile}
	if clientCAFile != "" {
		paths = append(paths, clientCAFile)
	}
	configs, err := newReloading(logger, func(contents [][]byte) (*tls.Config, error) {
		certificate, err := tls.X509KeyPair(contents[0], contents[1])
		if err != nil {
			return nil, err
		}
		config := &tls.Config{
			Certificates: []tls.Certificate{certificate},
			MinVersion:   tls.VersionTLS12,
			NextProtos:   []string{"h2", "http/1.1"},
		}
		if clientCAFile != "" {
			config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
			if !config.ClientCAs.AppendCertsFromPEM(contents[2]) {
				return nil, fmt.Errorf("its client CA file %s holds no PEM certificate", clientCAFile)
			}
		}
		return config, nil
	}, paths...)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return configs.current(), nil },
	}, nil
}
