package sandboxd

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc/codes"

	"sandboxd.invalid/sandboxd/sandboxdv1"
)

func TestLargeFileIsWrittenWholeOrAsAStream(t *testing.T) {
	_, box := startSandbox(t)
	contents := randomBytes(9 << 20)
	check(t, box.Files().Write(t.Context(), "a/whole", contents))
	check(t, box.Files().WriteFrom(t.Context(), "a/streamed", iotest.DataErrReader(bytes.NewReader(contents))))
	equal(t, readFile(t, box, "a/whole") == string(contents), true)
	equal(t, readFile(t, box, "a/streamed") == string(contents), true)
}

func TestSourceThatFailsLeavesTheOldContents(t *testing.T) {
	_, box := startSandbox(t)
	check(t, box.Files().Write(t.Context(), "a", []byte("old")))
	failure := errors.New("no more")
	source := io.MultiReader(bytes.NewReader(randomBytes(1<<20)), iotest.ErrReader(failure))
	equal(t, box.Files().WriteFrom(t.Context(), "a", source), failure)
	equal(t, readFile(t, box, "a"), "old")
}

func TestRefusedWriteLetsGoOfAnEndlessSource(t *testing.T) {
	_, box := startSandbox(t)
	wantReason(t, box.Files().WriteFrom(t.Context(), "/usr/x", rand.Reader), "FILE_ACCESS_DENIED")
	equal(t, box.Files().As("no-such-user").Write(t.Context(), "a", nil) != nil, true)
}

func TestDirectoriesAreMadeListedAndRemoved(t *testing.T) {
	_, box := startSandbox(t)
	files, ctx := box.Files(), t.Context()
	check(t, files.MakeDirectory(ctx, "d/e"))
	run(t, box, Command{Shell: "cd d/e && seq 1500 | xargs touch"})
	entries, err := files.List(ctx, "d/e")
	check(t, err)
	equal(t, len(entries), 1500)
	info, err := files.Stat(ctx, "d")
	check(t, err)
	equal(t, info.Type, sandboxdv1.FileType_FILE_TYPE_DIRECTORY)
	wantReason(t, files.Remove(ctx, "d"), "DIRECTORY_NOT_EMPTY")
	check(t, files.RemoveAll(ctx, "d"))
	check(t, files.Remove(ctx, "d"))
	_, err = files.Read(ctx, "d/e/1")
	wantReason(t, err, "FILE_NOT_FOUND")
}

func TestReadRefusesAFileThatWouldFillTheMemory(t *testing.T) {
	_, box := startSandbox(t)
	run(t, box, Command{Shell: "truncate --size=1T sparse"})
	_, err := box.Files().Read(t.Context(), "sparse")
	wantError(t, err, codes.ResourceExhausted, "ReadTo")
}

func TestModeIsGivenOrKept(t *testing.T) {
	_, box := startSandbox(t)
	files := box.Files()
	check(t, files.WithMode(0o700).MakeDirectory(t.Context(), "folder"))
	check(t, files.WithMode(0o750).Write(t.Context(), "program", nil))
	check(t, files.Write(t.Context(), "program", []byte("kept")))
	check(t, files.WithMode(0).WriteFrom(t.Context(), "closed", bytes.NewReader(nil)))
	check(t, files.Write(t.Context(), "plain", nil))
	for path, mode := range map[string]uint32{"folder": 0o700, "program": 0o750, "closed": 0, "plain": 0o644} {
		info, err := files.Stat(t.Context(), path)
		check(t, err)
		equal(t, info.Mode, mode)
	}
}
