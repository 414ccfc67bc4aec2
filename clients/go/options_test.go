package sandboxd

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"sandboxd.invalid/sandboxd/sandboxdv1"
)

const madeUpToken = "made-up-token-0123456789-0123456789"

// startTLSDaemon also returns the paths of acme.token, and of .pem and .key for ca and agent. The
// daemon's certificate is its own CA, and lists only 127.0.0.1.
func startTLSDaemon(t *testing.T) (*daemon, func(string) string) {
	folder := scratch(t)
	file := func(name string) string { return filepath.Join(folder, name) }
	for _, name := range []string{"ca", "agent"} {
		flags := append(strings.Fields("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"),
			"-subj", "/CN="+name, "-addext", "subjectAltName=IP:127.0.0.1",
			"-keyout", file(name+".key"), "-out", file(name+".pem"))
		check(t, exec.Command("openssl", flags...).Run())
	}
	check(t, os.WriteFile(file("acme.token"), []byte(madeUpToken), 0o600))
	return startDaemon(t, fmt.Sprintf(`
		[tls]
		certificate = %q
		key = %q
		client_ca = %q
		[[callers]]
		certificate = "agent"
		[[callers]]
		token_file = %q`, file("ca.pem"), file("ca.key"), file("agent.pem"), file("acme.token"))), file
}

func callerOf(t *testing.T, options Options) string {
	t.Helper()
	client, err := Connect(t.Context(), options)
	check(t, err)
	defer client.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer for-another-service")
	caller, err := sandboxdv1.NewAdminServiceClient(client.Conn()).GetCaller(ctx, &sandboxdv1.GetCallerRequest{})
	check(t, err)
	return caller.Name
}

func TestWithNoDaemonTheErrorNamesTheAddress(t *testing.T) {
	t.Parallel()
	address := "unix:" + filepath.Join(scratch(t), "none")
	_, err := Connect(t.Context(), Options{Address: address})
	wantError(t, err, codes.Unavailable, address+" does not answer")
}

func TestPeerThatSaysNothingFailsConnect(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(scratch(t), "silent")
	listener, err := net.Listen("unix", socket)
	check(t, err)
	defer listener.Close()
	_, err = Connect(t.Context(), Options{Address: "unix:" + socket})
	wantError(t, err, codes.Unavailable, socket+" does not answer")
}

func TestWrongTokenIsRefusedOnBothTransports(t *testing.T) {
	t.Parallel()
	d, file := startTLSDaemon(t)
	for _, address := range []string{d.address, d.tcpAddress()} {
		_, err := Connect(t.Context(), Options{Address: address, TLSCAFile: file("ca.pem"), Token: "wrong-token"})
		wantReason(t, err, "UNAUTHENTICATED")
		equal(t, strings.Contains(err.Error(), "wrong-token"), false)
	}
}

func TestTokenWorksOverTLSAndIsNeverPrinted(t *testing.T) {
	t.Parallel()
	d, file := startTLSDaemon(t)
	options := Options{Address: d.tcpAddress(), TLSCAFile: file("ca.pem"), Token: madeUpToken}
	client := d.connect(options)
	box := create(t, client)
	equal(t, box.Info().Creator, "token:bootstrap")
	equal(t, string(run(t, box, Command{Shell: "echo a"}).Stdout), "a\n")
	encoded, err := json.Marshal(options)
	check(t, err)
	shown := fmt.Sprintf("%v %+v %#v %+v %s", options, &options, options, client.Conn(), encoded)
	equal(t, strings.Contains(shown, options.Address), true)
	equal(t, strings.Contains(shown, madeUpToken), false)
}

func TestFilesMayHaveAByteOrderMarkAndCRLF(t *testing.T) {
	t.Parallel()
	d, file := startTLSDaemon(t)
	windows := func(names ...string) string {
		text := ""
		for _, name := range names {
			part, err := os.ReadFile(file(name))
			check(t, err)
			text += "\uFEFF" + strings.ReplaceAll(string(part)+"\n", "\n", "\r\n")
		}
		check(t, os.WriteFile(file(names[0]+".txt"), []byte(text), 0o600))
		return file(names[0] + ".txt")
	}
	address, ca := d.tcpAddress(), windows("ca.pem")
	equal(t, callerOf(t, Options{Address: address, TLSCAFile: ca, TokenFile: windows("acme.token")}), "token:bootstrap")
	equal(t, callerOf(t, Options{Address: address, TLSCAFile: ca, TLSCertFile: windows("agent.pem", "agent.key")}), "cert:agent")
}

func TestCertificateFromAnotherCAOrForAnotherNameIsRefused(t *testing.T) {
	t.Parallel()
	d, file := startTLSDaemon(t)
	_, err := Connect(t.Context(), Options{Address: d.tcpAddress(), TLSCAFile: file("agent.pem"), Token: madeUpToken})
	wantError(t, err, codes.Unavailable, "unknown authority")
	byName := strings.Replace(d.tcpAddress(), "127.0.0.1", "localhost", 1)
	_, err = Connect(t.Context(), Options{Address: byName, TLSCAFile: file("ca.pem"), Token: madeUpToken})
	wantError(t, err, codes.Unavailable, "SANDBOXD_TLS_CA")
}

func TestVariablesCountWhereNoOptionIsGiven(t *testing.T) {
	d, file := startTLSDaemon(t)
	t.Setenv("SANDBOXD_ADDRESS", d.tcpAddress())
	t.Setenv("SANDBOXD_TLS_CA", file("ca.pem"))
	_, err := Connect(t.Context(), Options{})
	wantReason(t, err, "UNAUTHENTICATED")
	t.Setenv("SANDBOXD_TLS_CERT", file("agent.pem"))
	t.Setenv("SANDBOXD_TLS_KEY", file("agent.key"))
	equal(t, callerOf(t, Options{}), "cert:agent")
	t.Setenv("SANDBOXD_TOKEN", madeUpToken)
	equal(t, callerOf(t, Options{}), "token:bootstrap")
	_, err = Connect(t.Context(), Options{Token: "wrong"})
	wantReason(t, err, "UNAUTHENTICATED")
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	t.Parallel()
	d, file := startTLSDaemon(t)
	tcp := d.tcpAddress()
	for text, options := range map[string]Options{
		`"localhost" does not have`:    {Address: "localhost"},
		"unix:PATH or HOST:PORT":       {Address: "localhost:65536"},
		"more than 107 bytes":          {Address: "unix:" + file(strings.Repeat("a", 108))},
		"token is empty":               {Address: tcp, Token: " "},
		"characters that no token has": {Address: tcp, Token: "two\nlines"},
		"cannot read the token file":   {Address: tcp, TokenFile: file("none")},
		"holds no certificate":         {Address: tcp, TLSCAFile: file("acme.token")},
		"key but no certificate":       {Address: tcp, TLSKeyFile: file("agent.key")},
		"does not match":               {Address: tcp, TLSCertFile: file("agent.pem"), TLSKeyFile: file("ca.key")},
	} {
		_, err := Connect(t.Context(), options)
		wantError(t, err, codes.InvalidArgument, text)
	}
}

func TestDefaultSocketIsTheDaemons(t *testing.T) {
	variables := map[string]string{"XDG_RUNTIME_DIR": "/r", "XDG_STATE_HOME": "/s", "HOME": "/h"}
	getenv := func(name string) string { return variables[name] }
	address, _ := defaultAddress(0, getenv)
	equal(t, address, "unix:/run/sandboxd/sandboxd.sock")
	for _, step := range [][2]string{{"XDG_RUNTIME_DIR", "/r"}, {"XDG_STATE_HOME", "/s"}, {"HOME", "/h/.local/state"}} {
		address, _ = defaultAddress(7, getenv)
		equal(t, address, "unix:"+step[1]+"/sandboxd/sandboxd.sock")
		variables[step[0]] = "relative"
	}
	_, err := defaultAddress(7, getenv)
	wantError(t, err, codes.Unavailable, "SANDBOXD_ADDRESS")
}
