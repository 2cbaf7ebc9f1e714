package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/cmd/berth/internal/render"
	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	formatTable = "table"
	formatWide  = "wide"
	formatJSON  = "json"
	formatYAML  = "yaml"
)

// output is how a command was asked to print.
type output struct {
	format    string
	formats   []string
	noHeaders bool
	quiet     bool
}

// addOutputFlag adds -o, which takes table, json and any further formats.
func addOutputFlag(cmd *cobra.Command, further ...string) *output {
	out := &output{format: formatTable, formats: append([]string{formatTable, formatJSON}, further...)}
	cmd.Flags().VarP(out, "output", "o", "print as "+strings.Join(out.formats, ", "))
	// Registering fails only for a flag that is missing or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(out.formats, cobra.ShellCompDirectiveNoFileComp))
	return out
}

func (o *output) withHeadersFlag(cmd *cobra.Command) *output {
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "leave out the table's header")
	return o
}

func (o *output) withQuietFlag(cmd *cobra.Command, what string) *output {
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "print only "+what)
	cmd.MarkFlagsMutuallyExclusive("quiet", "output")
	return o
}

func (o *output) String() string { return o.format }
func (o *output) Type() string   { return "format" }

func (o *output) Set(text string) error {
	if o.format = strings.ToLower(text); !slices.Contains(o.formats, o.format) {
		return fmt.Errorf("the formats are %s", strings.Join(o.formats, ", "))
	}
	return nil
}

func (o *output) json() bool { return o.format == formatJSON }
func (o *output) wide() bool { return o.format == formatWide }

func (o *output) printTable(cmd *cobra.Command, table *render.Table) error {
	return table.Write(cmd.OutOrStdout(), !o.noHeaders)
}

// durationValue is a flag that takes the model's durations, such as 28d, and refuses a bare number.
type durationValue time.Duration

func addDurationFlag(cmd *cobra.Command, target *time.Duration, name, usage string) {
	cmd.Flags().Var((*durationValue)(target), name, usage)
}

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) Set(text string) error {
	return (*model.Duration)(d).UnmarshalText([]byte(text))
}

func (d *durationValue) String() string {
	if *d == 0 {
		// This is the spelling that help knows as no default.
		return "0"
	}
	return model.Duration(*d).String()
}

// readInput reads a file, or stdin for "-", and returns the name to use in messages. It stops just
// past limit, so that the reader refuses an endless input.
func readInput(cmd *cobra.Command, path string, limit int64) (name string, data []byte, err error) {
	name, source := "<stdin>", cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", nil, usagef("%w", err)
		}
		defer func() { _ = file.Close() }()
		name, source = path, file
	}
	// A terminal or a pipe may block for ever, and Ctrl-C must still work.
	done := make(chan struct{})
	var content []byte
	var readErr error
	go func() {
		defer close(done)
		content, readErr = io.ReadAll(io.LimitReader(source, limit+1))
	}()
	select {
	case <-cmd.Context().Done():
		return "", nil, cmd.Context().Err()
	case <-done:
	}
	if readErr != nil {
		return "", nil, usagef("%w", readErr)
	}
	return name, content, nil
}

// fileValue is a flag that refuses a second file, which would otherwise replace the first unseen.
type fileValue string

func addFileFlag(cmd *cobra.Command, target *string, usage string) {
	cmd.Flags().VarP((*fileValue)(target), "file", "f", usage)
}

func (f *fileValue) Type() string   { return "file" }
func (f *fileValue) String() string { return string(*f) }

func (f *fileValue) Set(text string) error {
	if *f != "" {
		return fmt.Errorf("%s was given already; put several documents in one file, with --- between them", *f)
	}
	*f = fileValue(text)
	return nil
}

// printList prints items in the format that was asked for; -q prints their names.
func printList[T any](cmd *cobra.Command, out *output, items []T, name func(T) string, table func() *render.Table) error {
	switch {
	case out.quiet:
		return printLines(cmd, items, name)
	case out.json():
		return render.JSONList(cmd.OutOrStdout(), items)
	case out.format == formatYAML:
		return render.YAML(cmd.OutOrStdout(), items)
	}
	return out.printTable(cmd, table())
}

func printLines[T any](cmd *cobra.Command, items []T, line func(T) string) error {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(render.Escape(line(item)) + "\n")
	}
	return printText(cmd, text.String())
}

func printText(cmd *cobra.Command, text string) error {
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}
