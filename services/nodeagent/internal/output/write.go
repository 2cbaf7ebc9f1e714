//go:build linux

package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sys/unix"
)

// segments share the cap, so a rotation leaves three quarters of it.
const segments = 4

// SegmentsSuffix turns the path of an output into that of the directory of its segments.
const SegmentsSuffix = ".d"

// Create makes an empty output and its directories. It fails with fs.ErrExist if there is one.
func Create(path string) error {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	fd, err := unix.Open(path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			fd, err = unix.Open(path, flags, 0o600)
		}
	}
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// Append returns what it could not write. With a cap of 0 it drops nothing. It opens the file each time,
// so that a quiet task costs no descriptor, and fails with fs.ErrNotExist if that has been deleted.
func Append(path string, data []byte, capBytes int64) (rest []byte, err error) {
	for len(data) > 0 && err == nil {
		data, err = fill(path, data, capBytes/segments)
	}
	return data, err
}

// fill writes to the newest segment, or starts the next if that is full.
func fill(path string, data []byte, segmentBytes int64) (rest []byte, err error) {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_CLOEXEC, 0)
	if err != nil {
		return data, err
	}
	defer func() { _ = unix.Close(fd) }()
	room := int64(len(data))
	if segmentBytes > 0 {
		size, err := unix.Seek(fd, 0, unix.SEEK_END)
		if err != nil {
			return data, err
		}
		if size >= segmentBytes {
			return data, rotate(path, size)
		}
		room = min(room, segmentBytes-size)
	}
	written, err := unix.Write(fd, data[:room])
	return data[max(written, 0):], err
}

// rotate may be repeated after a failure or a crash at any step. Only the rename changes which segment is the newest.
func rotate(path string, newestBytes int64) error {
	newest, rotated, err := newestSegment(path)
	if err != nil {
		return err
	}
	if !rotated {
		if err := errors.Join(unlessExists(os.Mkdir(path+SegmentsSuffix, 0o700)), unlessExists(os.Link(path, segmentPath(path, 0)))); err != nil {
			return err
		}
	}
	kept := listSegments(path, newest)
	for _, start := range kept[:max(len(kept)-(segments-1), 0)] {
		if err := os.Remove(segmentPath(path, start)); err != nil {
			return err
		}
	}
	next, draft := newest+newestBytes, filepath.Join(path+SegmentsSuffix, "link")
	if err := unlessExists(Create(segmentPath(path, next))); err != nil {
		return err
	}
	_ = os.Remove(draft)
	if err := os.Symlink(segmentPath(filepath.Base(path), next), draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	// This wakes whoever watches the segment that is no longer the newest.
	now := time.Now()
	_ = os.Chtimes(segmentPath(path, newest), now, now)
	return nil
}

func unlessExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Note adds a line of Berth's own, and creates the output if it must.
func Note(path, text string, capBytes int64) error {
	if err := unlessExists(Create(path)); err != nil {
		return fmt.Errorf("create %s: %w", path, err)
	}
	line := "berth: " + strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text) + "\n"
	if last, err := Tail(path, 1); err == nil && len(last.Data) > 0 && last.Data[0] != '\n' {
		line = "\n" + line
	}
	_, err := Append(path, []byte(line), capBytes)
	return err
}

// Remove deletes the output with its segments.
func Remove(path string) error {
	return errors.Join(os.Remove(path), os.RemoveAll(path+SegmentsSuffix))
}
