package historyapi

import (
	"context"
	"errors"
	"testing"

	"github.com/grl/grl/services/internal/usage"
)

// bounded fails a query that would cost history more than its limits allow.
type bounded struct{ invented }

func (bounded) Read(_ context.Context, q usage.Query) ([][]usage.Point, error) {
	from, to := q.Bounds()
	if from < 0 || from > q.From.Unix() || to < q.To.Unix() || q.Steps() < 1 || q.Steps()*int64(len(q.Series)) > usage.MaxPoints {
		return nil, errors.New("the query is out of bounds")
	}
	return make([][]usage.Point, len(q.Series)), nil
}

func FuzzReadRequest(f *testing.F) {
	f.Add([]byte(readRequestV1))
	f.Add([]byte(`{"from":"1970-01-01T00:00:00Z","to":"9999-12-31T23:59:59-23:00","step":9000000000000000000}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		answer, err := server{history: bounded{}}.read(t.Context(), body)
		if _, refused := errors.AsType[refusal](err); refused {
			return
		}
		if _, decodeErr := usage.Decode(answer); err != nil || decodeErr != nil {
			t.Errorf("%s: %v, %v", body, err, decodeErr)
		}
	})
}
