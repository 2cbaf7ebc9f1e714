package docker

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"
)

// authFor never sends a job's login to another registry than its own, which whoever may use the secret could be running.
func (o *Options) authFor(domain string) (header string, err error) {
	switch login := o.Login; {
	case login == nil || login.Password == nil:
		if header, err = credentials(o.RegistryAuth, domain); err != nil {
			return "", fmt.Errorf("the agent's registry_auth: %w", err)
		}
		return header, nil
	case !strings.EqualFold(login.Server, domain):
		return "", fmt.Errorf("the secret %s is for the registry %s, and the image is in %s", o.PullSecret, login.Server, domain)
	default:
		return authconfig.Encode(registry.AuthConfig{Username: login.Username, Password: *login.Password, ServerAddress: domain})
	}
}

// credentials reads the file for each pull, so that a short-lived password can be renewed in it.
func credentials(path, domain string) (header string, err error) {
	if path == "" {
		return "", nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var file struct {
		Auths map[string]registry.AuthConfig `json:"auths"`
	}
	if json.Unmarshal(content, &file) != nil {
		// The decoder's error could quote a password into the task's output.
		return "", errors.New("the file is not JSON as docker login writes it")
	}
	for server, auth := range file.Auths {
		// A key may be a URL, and that of the default registry has a prefix.
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
		if host != domain && (host != "index."+domain || !strings.HasSuffix(server, "/v1/")) {
			continue
		}
		if pair, err := base64.StdEncoding.DecodeString(auth.Auth); err == nil && len(pair) > 0 {
			auth.Username, auth.Password, _ = strings.Cut(string(pair), ":")
		}
		auth.Auth, auth.ServerAddress = "", server
		return authconfig.Encode(auth)
	}
	return "", nil
}
