package dockertest

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Registry serves one image of busybox on loopback, where an engine accepts plain HTTP.
type Registry struct {
	// Host has the port. Image is the name to pull.
	Host, Image string
	// Requests counts those for the manifest.
	Requests atomic.Int32
	// Stall makes the second half of the layer a trickle. Stalled counts the downloads that are in it.
	Stall   atomic.Bool
	Stalled atomic.Int32
}

// StartRegistry demands the password, from any user, unless it is empty.
func StartRegistry(t testing.TB, password string) *Registry {
	t.Helper()
	const manifestType = "application/vnd.docker.distribution.manifest.v2+json"
	api, repository := Connect(t), strings.ToLower(rand.Text())
	digest := func(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
	files := rootFiles(t, repository)
	var layer bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&layer, gzip.NoCompression)
	_, err := packer.Write(files)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	config := fmt.Appendf(nil, `{"architecture":%q,"os":"linux","config":{},"rootfs":{"type":"layers","diff_ids":[%q]}}`, runtime.GOARCH, digest(files))
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,
		"config":{"mediaType":"application/vnd.docker.container.image.v1+json","size":%d,"digest":%q},
		"layers":[{"mediaType":"application/vnd.docker.image.rootfs.diff.tar.gzip","size":%d,"digest":%q}]}`,
		manifestType, len(config), digest(config), layer.Len(), digest(layer.Bytes()))
	layerDigest := digest(layer.Bytes())
	contents := map[string][]byte{"1": manifest, digest(manifest): manifest, digest(config): config, layerDigest: layer.Bytes()}

	r := &Registry{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		name := path.Base(request.URL.Path)
		content := contents[name]
		switch _, given, _ := request.BasicAuth(); {
		case given != password:
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case name == "v2":
		case content == nil:
			http.Error(w, `{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}`, http.StatusNotFound)
		case name == layerDigest && r.Stall.Load():
			_, _ = w.Write(content[:len(content)/2])
			r.Stalled.Add(1)
			defer r.Stalled.Add(-1)
			// An engine notices that a pull is cancelled only when a read returns.
			for i := len(content) / 2; i < len(content) && request.Context().Err() == nil && t.Context().Err() == nil; i++ {
				_, _ = w.Write(content[i : i+1])
				_ = http.NewResponseController(w).Flush()
				time.Sleep(10 * time.Millisecond)
			}
		default:
			if bytes.Equal(content, manifest) {
				r.Requests.Add(1)
				w.Header().Set("Content-Type", manifestType)
			}
			w.Header().Set("Docker-Content-Digest", digest(content))
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = w.Write(content)
		}
	}))
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	r.Image = r.Host + "/" + repository + ":1"
	removeAtEnd(t, api, r.Image)
	return r
}
