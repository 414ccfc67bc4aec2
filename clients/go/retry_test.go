package sandboxd

import (
	"bytes"
	"context"
	"errors"
	"io"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"sandboxd.invalid/sandboxd/sandboxdv1"
)

func TestCommandRunsOnceAcrossARestart(t *testing.T) {
	d, _ := startSandbox(t)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		box := create(t, d.client)
		finished := runInBackground(t.Context(), box, Command{Shell: "echo a; echo ran >>runs; " + awaitGo + "; echo b; cat runs"})
		run(t, box, Command{Shell: "until [ -e runs ]; do sleep 0.02; done"})
		d.restart(signal)
		check(t, box.Files().Write(t.Context(), "go", nil))
		result, err := finished()
		check(t, err)
		equal(t, string(result.Stdout), "a\nb\nran\n")
	}
}

func TestEachByteArrivesOnceAcrossRestarts(t *testing.T) {
	d, box := startSandbox(t)
	input := randomBytes(48 << 20)
	restarts := []int{1 << 20, 20 << 20}
	var all []byte
	for output, err := range start(t, box, Command{Argv: []string{"cat"}, Stdin: input}).Output() {
		check(t, err)
		if all = append(all, output.Data...); len(restarts) > 0 && len(all) > restarts[0] {
			d.restart(syscall.SIGKILL)
			restarts = restarts[1:]
		}
	}
	equal(t, bytes.Equal(all, input), true)
}

func TestStartWhoseAnswerIsLostDoesNotRunTwice(t *testing.T) {
	d, _ := startSandbox(t)
	relay := startRelay(d)
	box := create(t, relay.client)
	relay.hold(responses)
	finished := runInBackground(t.Context(), box, Command{Shell: "echo ran >>runs; cat runs"})
	until(t, func() bool { return len(d.execs(box, false)) == 1 && d.running(box) == 0 })
	relay.cut()
	result, err := finished()
	check(t, err)
	equal(t, string(result.Stdout), "ran\n")
	equal(t, len(d.execs(box, false)), 1)
}

// lostCalls is a connection on which no call is ever answered.
type lostCalls struct{}

func (lostCalls) Invoke(context.Context, string, any, any, ...grpc.CallOption) error {
	return errorf(codes.Unavailable, "lost")
}

func (lostCalls) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errorf(codes.Unavailable, "lost")
}

func TestRequestIsNotRepeatedOnceTheDaemonMayHaveForgottenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &connection{
			retryTime: 2 * time.Hour,
			execs:     sandboxdv1.NewExecServiceClient(lostCalls{}),
			sandboxes: sandboxdv1.NewSandboxServiceClient(lostCalls{}),
		}
		began := time.Now()
		_, err := (&Sandbox{conn: conn}).Run(t.Context(), forever)
		wantError(t, err, codes.Unavailable, "may still be running")
		equal(t, time.Since(began).Round(time.Minute), 9*time.Minute)
		began = time.Now()
		_, err = (&Client{conn}).Create(t.Context(), nil)
		wantError(t, err, codes.Unavailable, "lost")
		equal(t, time.Since(began).Round(time.Minute), 55*time.Minute)
	})
}

func TestCreateWhoseAnswerIsLostMakesOneSandbox(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "")
	relay := startRelay(d)
	relay.hold(responses)
	created := background(func() (*Sandbox, error) { return relay.client.Create(t.Context(), nil) })
	until(t, func() bool { return len(d.sandboxes()) == 1 })
	relay.cut()
	_, err := created()
	check(t, err)
	equal(t, len(d.sandboxes()), 1)
}

func TestTerminalGetsOneEndOfFileWhenTheAnswerToACloseIsLost(t *testing.T) {
	d, direct := startSandbox(t)
	relay := startRelay(d)
	box, err := relay.client.Get(t.Context(), direct.ID())
	check(t, err)
	cats := start(t, box, Command{Shell: "cat >/dev/null; touch go; cat >second", Terminal: &sandboxdv1.TerminalSize{}})
	_, err = io.WriteString(cats.Stdin(), "a\n")
	check(t, err)
	relay.hold(responses)
	closed := background(func() (any, error) { return nil, cats.Stdin().Close() })
	run(t, direct, Command{Shell: awaitGo})
	relay.cut()
	_, err = closed()
	wantError(t, err, codes.Unavailable, "does not answer")
	_, err = io.WriteString(cats.Stdin(), "b\n")
	check(t, errors.Join(err, cats.Stdin().Close()))
	wait(t, cats)
	equal(t, readFile(t, box, "second"), "b\n")
}

// A hook is a reader and a writer that calls a function when it is first used.
type hook struct {
	first func()
	taken bytes.Buffer
}

func (h *hook) Write(data []byte) (int, error) {
	if h.taken.Len() == 0 {
		h.first()
	}
	return h.taken.Write(data)
}

func (h *hook) Read([]byte) (int, error) {
	h.first()
	return 0, io.EOF
}

func TestDownloadContinuesAfterARestartUnlessTheFileChanged(t *testing.T) {
	d, box := startSandbox(t)
	files, contents := box.Files(), randomBytes(32<<20)
	check(t, files.Write(t.Context(), "big", contents))
	sink := &hook{first: func() { d.restart(syscall.SIGKILL) }}
	check(t, files.ReadTo(t.Context(), "big", sink))
	equal(t, bytes.Equal(sink.taken.Bytes(), contents), true)
	sink = &hook{first: func() {
		d.restart(syscall.SIGKILL)
		check(t, files.Write(t.Context(), "big", []byte("other")))
	}}
	wantError(t, files.ReadTo(t.Context(), "big", sink), codes.Aborted, "changed")
}

func TestStreamedWriteThatIsCutLeavesTheOldContents(t *testing.T) {
	d, box := startSandbox(t)
	check(t, box.Files().Write(t.Context(), "a", []byte("old")))
	source := io.MultiReader(bytes.NewReader(randomBytes(8<<20)), &hook{first: func() { d.restart(syscall.SIGKILL) }})
	wantError(t, box.Files().WriteFrom(t.Context(), "a", source), codes.Unavailable, d.address)
	equal(t, readFile(t, box, "a"), "old")
}

func TestDaemonThatStaysAwayIsAnErrorThatNamesTheCommand(t *testing.T) {
	d, _ := startSandbox(t)
	box := create(t, d.connect(Options{RetryTime: 200 * time.Millisecond}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	execution, err := box.Start(ctx, forever)
	check(t, err)
	d.stop(syscall.SIGKILL)
	text := execution.ID() + " may still be running: the daemon at " + d.address + " does not answer"
	_, err = execution.Wait()
	wantError(t, err, codes.Unavailable, text)
	cancel()
	_, err = execution.Wait()
	wantError(t, err, codes.Unavailable, text)
	equal(t, errors.Is(err, context.Canceled), true)
}

func TestCreateWaitsWhileALimitIsReached(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "[limits]\nsandboxes = 1")
	first := create(t, d.client)
	second := background(func() (*Sandbox, error) { return d.client.Create(t.Context(), nil) })
	_, err := d.connect(Options{RetryTime: 100 * time.Millisecond}).Create(t.Context(), &sandboxdv1.CreateSandboxRequest{})
	wantReason(t, err, "LIMIT_REACHED")
	check(t, first.Delete(t.Context()))
	_, err = second()
	check(t, err)
}
