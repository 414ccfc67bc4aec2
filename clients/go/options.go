package sandboxd

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
)

// Options says how to reach a daemon. A field that is set beats its variable.
type Options struct {
	// Address is unix:PATH, or HOST:PORT for TLS. SANDBOXD_ADDRESS, or else this user's socket.
	Address string
	// Token identifies the caller. SANDBOXD_TOKEN.
	Token string `json:"-"`
	// TokenFile holds the token, in place of Token.
	TokenFile string
	// TLSCAFile holds what signed the daemon's certificate, as PEM. SANDBOXD_TLS_CA.
	TLSCAFile string
	// TLSCertFile holds this client's certificate, as PEM. SANDBOXD_TLS_CERT.
	TLSCertFile string
	// TLSKeyFile holds its key, if that is not in the same file. SANDBOXD_TLS_KEY.
	TLSKeyFile string
	// RetryTime is how long to keep trying what is safe to repeat: a minute if zero, and not at
	// all if negative.
	RetryTime time.Duration
}

// Format prints the options without the token.
func (o Options) Format(state fmt.State, verb rune) {
	type plain Options
	if o.Token != "" {
		o.Token = "(hidden)"
	}
	fmt.Fprintf(state, fmt.FormatString(state, verb), plain(o))
}

const (
	maxTextFileBytes = 4 << 20
	maxTokenBytes    = 4096
)

var tokenForm = regexp.MustCompile(`^[\w.~+/-]+=*$`)

// readText reads a small text file, without its byte order mark.
func readText(kind, path string) ([]byte, error) {
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxTextFileBytes+1))
	}
	if err != nil {
		return nil, errorf(codes.InvalidArgument, "cannot read %s: %v", kind, err)
	}
	if len(text) > maxTextFileBytes || bytes.IndexByte(text, 0) >= 0 {
		return nil, errorf(codes.InvalidArgument,
			"%s %q is too large, UTF-16 or binary; save it as UTF-8 text", kind, path)
	}
	// Each of the files that were joined to make this one may have had a mark.
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), nil
}

// findToken returns the token to send, if there is one. No error shows it.
func (o Options) findToken() (string, error) {
	token := cmp.Or(o.Token, os.Getenv("SANDBOXD_TOKEN"))
	switch {
	case o.Token != "" && o.TokenFile != "":
		return "", errorf(codes.InvalidArgument, "give either Token or TokenFile")
	case o.TokenFile != "":
		text, err := readText("the token file", o.TokenFile)
		if err != nil {
			return "", err
		}
		token = string(text)
	case token == "":
		return "", nil
	}
	token = strings.TrimSpace(strings.TrimPrefix(token, "\uFEFF"))
	if len(token) > maxTokenBytes || !tokenForm.MatchString(token) {
		return "", errorf(codes.InvalidArgument, "the token is empty or has characters that no token has; "+
			"give just the line that `sandboxctl token create` printed")
	}
	return token, nil
}

func (o Options) findTLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca := cmp.Or(o.TLSCAFile, os.Getenv("SANDBOXD_TLS_CA"), os.Getenv("SSL_CERT_FILE")); ca != "" {
		roots, err := readText("the CA file", ca)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, errorf(codes.InvalidArgument, "the CA file %q holds no certificate in PEM form", ca)
		}
	}
	certFile := cmp.Or(o.TLSCertFile, os.Getenv("SANDBOXD_TLS_CERT"))
	keyFile := cmp.Or(o.TLSKeyFile, os.Getenv("SANDBOXD_TLS_KEY"), certFile)
	if keyFile == "" {
		return config, nil
	}
	if certFile == "" {
		return nil, errorf(codes.InvalidArgument,
			"there is a TLS key but no certificate; name that in SANDBOXD_TLS_CERT")
	}
	chain, err := readText("the TLS certificate", certFile)
	if err != nil {
		return nil, err
	}
	key, err := readText("the TLS key", keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, errorf(codes.InvalidArgument,
			"cannot use the TLS certificate %q with the key %q: %v", certFile, keyFile, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}
