package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Context says where a cluster is, and who the caller is to it.
type Context struct {
	URL string `json:"url"`
	// OtherURLs are further intakes of the same cluster, for when one is away.
	OtherURLs  []string `json:"other_urls,omitempty"`
	Token      string   `json:"token"`
	NATSURL    string   `json:"nats_url"`
	GatewayURL string   `json:"gateway_url,omitempty"`
	// CA vouches for the cluster's servers, in place of the system's authorities. It is PEM text, or a path, which in a file is relative to that.
	CA string `json:"ca,omitempty"`
}

func (c *Context) intakes() []string { return append([]string{c.URL}, c.OtherURLs...) }

// DefaultDataDir is where "berth dev" keeps its state unless told otherwise. It is empty for a user with no home directory.
func DefaultDataDir() string {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "berth", "dev")
}

// LoadContext reads the file named by BERTH_CONTEXT, and otherwise that of the default "berth dev".
func LoadContext() (Context, error) {
	const advice = `start one with "berth dev", or set BERTH_CONTEXT to a cluster's context.json`
	if path := os.Getenv("BERTH_CONTEXT"); path != "" {
		loaded, err := ReadContext(path)
		if err != nil {
			return Context{}, fmt.Errorf("BERTH_CONTEXT: %w", err)
		}
		return loaded, nil
	}
	dir := DefaultDataDir()
	if dir == "" {
		return Context{}, errors.New("found no cluster: " + advice)
	}
	loaded, err := ReadContext(filepath.Join(dir, "context.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return Context{}, fmt.Errorf("found no cluster in %s: %s", dir, advice)
	}
	return loaded, err
}

// ReadContext reads a context file.
func ReadContext(path string) (Context, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Context{}, fmt.Errorf("read the context: %w", err)
	}
	var loaded Context
	if err := json.Unmarshal(data, &loaded); err != nil {
		return Context{}, fmt.Errorf("%s is not a context file: %w", path, err)
	}
	loaded.CA = locateCA(loaded.CA, filepath.Dir(path))
	if _, err := loaded.trust(); err != nil {
		return Context{}, fmt.Errorf("%s: %w", path, err)
	}
	return loaded, nil
}
