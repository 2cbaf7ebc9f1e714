package bus

import (
	"fmt"
	"strings"
	"sync"

	"github.com/rs/zerolog"
)

// brokerLog sends the server's log to zerolog, and keeps a fatal error from ending the process.
type brokerLog struct {
	log      zerolog.Logger
	failures chan writeFailure

	mu    sync.Mutex
	fatal error
}

func (l *brokerLog) Tracef(format string, v ...any)  { l.log.Trace().Msgf(format, v...) }
func (l *brokerLog) Debugf(format string, v ...any)  { l.log.Debug().Msgf(format, v...) }
func (l *brokerLog) Noticef(format string, v ...any) { l.log.Debug().Msgf(format, v...) }

func (l *brokerLog) Errorf(format string, v ...any) {
	line := fmt.Sprintf(format, v...)
	l.log.Error().Msg(line)
	if failure, ok := parseWriteFailure(line); ok {
		select {
		case l.failures <- failure:
		default: // the server holds its locks, and must not wait
		}
	}
}

func (l *brokerLog) Warnf(format string, v ...any) {
	// The passwords are random and never written to the server's config, so this advice does not apply.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.log.Warn().Msgf(format, v...)
	}
}

func (l *brokerLog) Fatalf(format string, v ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fatal = fmt.Errorf(format, v...)
	l.log.Error().Msgf(format, v...)
}

func (l *brokerLog) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}
