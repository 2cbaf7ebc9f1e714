package intake

import (
	"cmp"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

// stream is an answer that is sent as it comes.
type stream struct {
	response  http.ResponseWriter
	mediaType string
	begun     bool
}

// streamed answers with what produce sends. An error before the first byte is an ordinary failure. After
// it the connection is cut, so that no client mistakes part of an answer for the whole.
func streamed(mediaType string, produce func(*stream) error) (*huma.StreamResponse, error) {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		_, response := humago.Unwrap(ctx)
		out := &stream{response: response, mediaType: mediaType}
		switch err := produce(out); {
		case err == nil:
			out.begin()
		case out.begun:
			panic(http.ErrAbortHandler)
		default:
			writeFailure(response, cmp.Or(callerOf(ctx.Context()).lapsed(ctx.Context()), err))
		}
	}}, nil
}

func (s *stream) begin() {
	if !s.begun {
		s.begun = true
		s.response.Header().Set("Content-Type", s.mediaType)
		// A task's output is never a page for a browser to run.
		s.response.Header().Set("X-Content-Type-Options", "nosniff")
		s.response.WriteHeader(http.StatusOK)
	}
}

func (s *stream) write(data []byte) error {
	s.begin()
	_, err := s.response.Write(data)
	return err
}

func (s *stream) flush() error {
	s.begin()
	return http.NewResponseController(s.response).Flush()
}
