// Package inotify wakes those who wait for a file or directory to change. It needs Linux.
package inotify
