package sandboxd

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sandboxd.invalid/sandboxd/sandboxdv1"
)

// No attempt to connect lasts this long.
const longAttempt = time.Minute

// The daemon forgets request ids, so a request is not sent again this long after it first was.
const (
	startRepeatable  = 9 * time.Minute
	createRepeatable = 55 * time.Minute
)

// A backoff paces the attempts at one operation that is safe to repeat. Make a new one after progress.
type backoff struct {
	limit time.Duration
	// worthRetry is isPassing if nil.
	worthRetry                 func(error) bool
	failingSince, attemptStart time.Time
}

func isPassing(err error) bool {
	_, ours := err.(*Error)
	return ours && (status.Code(err) == codes.Unavailable ||
		ReasonOf(err) == sandboxdv1.ErrorReason_ERROR_REASON_LIMIT_REACHED)
}

// pause waits and returns nil if err is worth another attempt, and else returns what to report.
func (b *backoff) pause(ctx context.Context, err error) error {
	if b.worthRetry == nil {
		b.worthRetry = isPassing
	}
	// A connection that was lost after so long had worked, so this is a new outage.
	lost := ReasonOf(err) == sandboxdv1.ErrorReason_ERROR_REASON_UNSPECIFIED
	if b.failingSince.IsZero() || lost && time.Since(b.attemptStart) > longAttempt {
		b.failingSince = time.Now()
	}
	failingFor := time.Since(b.failingSince)
	if !b.worthRetry(err) || failingFor >= b.limit {
		return err
	}
	err = sleep(ctx, min(max(failingFor/2, 20*time.Millisecond), 500*time.Millisecond))
	b.attemptStart = time.Now()
	return err
}

func (b *backoff) retry(ctx context.Context, attempt func() error) error {
	return b.retryWithin(ctx, math.MaxInt64, attempt)
}

// retryWithin makes no attempt more than safeFor after the first, if one may have taken effect.
func (b *backoff) retryWithin(ctx context.Context, safeFor time.Duration, attempt func() error) error {
	var doubt error
	began := time.Now().Round(0) // Only the wall clock counts the time for which this machine sleeps.
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if status.Code(err) == codes.Unavailable {
			doubt = err
		}
		if err := b.pause(ctx, err); err != nil {
			return err
		}
		if doubt != nil && time.Since(began) > safeFor {
			return doubt
		}
	}
}

// repeat makes a call that is safe to repeat.
func repeat[Request, Response any](
	ctx context.Context,
	pace *backoff,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error),
	request Request,
) (response Response, err error) {
	err = pace.retry(ctx, func() (err error) {
		response, err = method(ctx, request)
		return err
	})
	return response, err
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return contextError(ctx.Err())
	case <-time.After(duration):
		return nil
	}
}
