package events

import "strings"

// ReplyPrefix starts the only subjects on which a user with a NATS password may hear replies. Give it to nats.CustomInboxPrefix.
func ReplyPrefix(user string) string { return "_USER." + strings.ReplaceAll(user, ".", "~") }
