// Package bearer tells who has sent an HTTP request.
package bearer

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
)

// Challenge is the WWW-Authenticate header of a refusal.
const Challenge = `Bearer realm="berth"`

// User looks the request's token up among the users, which are keyed by its SHA-256 in lower-case hex.
func User(users map[string]string, r *http.Request) (string, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return "", errors.New(`a token is required: send "Authorization: Bearer TOKEN", with the token of your context.json`)
	}
	// Looking up the hash tells an observer of timing nothing about a token.
	sum := sha256.Sum256([]byte(token))
	user := users[hex.EncodeToString(sum[:])]
	if user == "" {
		return "", errors.New("this cluster does not know the token")
	}
	return user, nil
}
