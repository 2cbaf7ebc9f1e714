package main

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// logLevel is the --log-level flag of the commands that run services.
type logLevel struct{ level zerolog.Level }

func addLogLevelFlag(cmd *cobra.Command) *logLevel {
	l := &logLevel{zerolog.InfoLevel}
	cmd.Flags().Var(l, "log-level", "log at debug, info, warn or error")
	return l
}

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return l.level.String() }

func (l *logLevel) Set(text string) (err error) {
	if l.level, err = zerolog.ParseLevel(strings.ToLower(text)); err != nil || l.level < zerolog.DebugLevel || l.level > zerolog.ErrorLevel {
		return errors.New("the levels are debug, info, warn and error")
	}
	return nil
}

// logger writes to stderr: lines for a person on a terminal, and otherwise JSON.
func (l *logLevel) logger() zerolog.Logger {
	zerolog.TimeFieldFormat = time.RFC3339Nano
	log := zerolog.New(os.Stderr)
	if stderrIsTerminal() {
		log = zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: time.TimeOnly, NoColor: os.Getenv("NO_COLOR") != ""})
	}
	return log.Level(l.level).With().Timestamp().Logger()
}

func stderrIsTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }
