package sandboxd

import (
	"bytes"
	"context"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"sandboxd.invalid/sandboxd/sandboxdv1"
)

// Files acts on a sandbox's files. A relative path starts at its working directory.
type Files struct {
	conn            *connection
	sandboxID, user string
	mode            *uint32
}

// As acts as another user.
func (f Files) As(user string) Files {
	f.user = user
	return f
}

// WithMode gives these permission bits, such as 0o755, to the files that it writes and the directories
// that it makes. Otherwise a file keeps its own, a new one gets 0o644, and a directory 0o755.
func (f Files) WithMode(mode uint32) Files {
	f.mode = &mode
	return f
}

// Read reads a file of up to 256 MiB.
func (f Files) Read(ctx context.Context, path string) ([]byte, error) {
	contents := boundedBuffer{path: path}
	if err := f.ReadTo(ctx, path, &contents); err != nil {
		return nil, err
	}
	return contents.data, nil
}

type boundedBuffer struct {
	path string
	data []byte
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(b.data)+len(data) > maxGatheredBytes {
		return 0, errorf(codes.ResourceExhausted, "%q is over 256 MiB; use ReadTo", b.path)
	}
	b.data = append(b.data, data...)
	return len(data), nil
}

// ReadTo streams a file of any size. After a lost connection it continues, unless the file changed.
func (f Files) ReadTo(ctx context.Context, path string, sink io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var offset uint64
	var version *sandboxdv1.FileInfo
	for pace := f.conn.backoff(); ; {
		stream, err := f.conn.files.ReadFile(ctx,
			&sandboxdv1.ReadFileRequest{SandboxId: f.sandboxID, User: f.user, Path: path, Offset: offset})
		for err == nil {
			var part *sandboxdv1.ReadFileResponse
			if part, err = stream.Recv(); err == io.EOF {
				return nil
			}
			if info := part.GetInfo(); info != nil {
				if offset > 0 && !proto.Equal(version, info) {
					return errorf(codes.Aborted, "%q changed while it was being read", path)
				}
				version = info
			}
			if data := part.GetData(); len(data) > 0 {
				if _, err := sink.Write(data); err != nil {
					return err
				}
				offset += uint64(len(data))
				pace = f.conn.backoff()
			}
		}
		if err := pace.pause(ctx, err); err != nil {
			return err
		}
	}
}

// Write replaces a file atomically, and makes missing directories above it.
func (f Files) Write(ctx context.Context, path string, contents []byte) error {
	return f.conn.backoff().retry(ctx, func() error { return f.send(ctx, path, bytes.NewReader(contents)) })
}

// WriteFrom is Write for a stream of any size. That cannot be read again, so a lost connection fails it.
func (f Files) WriteFrom(ctx context.Context, path string, source io.Reader) error {
	if err := f.conn.awaitConnected(ctx); err != nil {
		return err
	}
	return f.send(ctx, path, source)
}

func (f Files) send(ctx context.Context, path string, source io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := f.conn.files.WriteFile(ctx)
	if err != nil {
		return err
	}
	err = stream.Send(&sandboxdv1.WriteFileRequest{SandboxId: f.sandboxID, User: f.user, Path: path, Mode: f.mode})
	buffer := make([]byte, chunkBytes)
	for finish := false; err == nil && !finish; {
		count, readErr := source.Read(buffer)
		if finish = readErr == io.EOF; readErr != nil && !finish {
			return readErr
		}
		err = stream.Send(&sandboxdv1.WriteFileRequest{Data: bytes.Clone(buffer[:count]), Finish: finish})
	}
	if err == nil || err == io.EOF { // With io.EOF the call has ended, and its status says why.
		_, err = stream.CloseAndRecv()
	}
	return err
}

// Stat describes a file, or a link itself.
func (f Files) Stat(ctx context.Context, path string) (*sandboxdv1.FileInfo, error) {
	request := &sandboxdv1.StatRequest{SandboxId: f.sandboxID, User: f.user, Path: path}
	response, err := repeat(ctx, f.conn.backoff(), f.conn.files.Stat, request)
	return response.GetInfo(), err
}

// List lists a whole directory, in byte order of the names.
func (f Files) List(ctx context.Context, path string) ([]*sandboxdv1.FileInfo, error) {
	var entries []*sandboxdv1.FileInfo
	for token := ""; ; {
		request := &sandboxdv1.ListDirectoryRequest{SandboxId: f.sandboxID, User: f.user, Path: path, PageToken: token}
		page, err := repeat(ctx, f.conn.backoff(), f.conn.files.ListDirectory, request)
		if err != nil {
			return nil, err
		}
		entries = append(entries, page.Entries...)
		if token = page.NextPageToken; token == "" {
			return entries, nil
		}
	}
}

// MakeDirectory makes a directory and those above it. It succeeds if the directory exists.
func (f Files) MakeDirectory(ctx context.Context, path string) error {
	request := &sandboxdv1.MakeDirectoryRequest{SandboxId: f.sandboxID, User: f.user, Path: path, Parents: true, Mode: f.mode}
	_, err := repeat(ctx, f.conn.backoff(), f.conn.files.MakeDirectory, request)
	return err
}

// Remove removes a file, a link or an empty directory. It succeeds if there is none.
func (f Files) Remove(ctx context.Context, path string) error { return f.remove(ctx, path, false) }

// RemoveAll also removes a directory with all that it holds.
func (f Files) RemoveAll(ctx context.Context, path string) error { return f.remove(ctx, path, true) }

func (f Files) remove(ctx context.Context, path string, recursive bool) error {
	_, err := repeat(ctx, f.conn.backoff(), f.conn.files.Remove, &sandboxdv1.RemoveRequest{
		SandboxId: f.sandboxID, User: f.user, Path: path, Recursive: recursive, AllowMissing: true,
	})
	return err
}
