//go:build linux

package output

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Piece is a part of a task's output.
type Piece struct {
	Data []byte
	// Offset is that of the data. It is past the one asked for if what was there has been dropped.
	Offset int64
	// Size counts all that the task has written, dropped or not.
	Size int64
}

// errOvertaken means that the writer rotated under a reader.
var errOvertaken = errors.New("the output is rotated faster than it can be read")

// Read returns at most maxBytes, and may return fewer although there are more.
func Read(path string, offset, maxBytes int64) (piece Piece, err error) {
	const tries = 100
	for range tries {
		if piece, err = read(path, offset, maxBytes); !errors.Is(err, errOvertaken) {
			break
		}
	}
	return piece, err
}

func read(path string, offset, maxBytes int64) (Piece, error) {
	newest, rotated, err := newestSegment(path)
	if err != nil {
		return Piece{}, err
	}
	if !rotated {
		piece, err := readSegment(path, 0, offset, maxBytes)
		if errors.Is(err, unix.ELOOP) {
			err = errOvertaken
		}
		return piece, err
	}
	start := newest
	if offset < newest {
		for i, each := range listSegments(path, newest) {
			if i == 0 || each <= offset {
				start = each
			}
		}
	}
	piece, err := readSegment(segmentPath(path, start), start, max(offset, start), maxBytes)
	if err == nil && start != newest {
		var last Piece
		last, err = readSegment(segmentPath(path, newest), newest, newest, 0)
		piece.Size = last.Size
	}
	if errors.Is(err, fs.ErrNotExist) && unix.Access(path, unix.F_OK) == nil {
		err = errOvertaken
	}
	return piece, err
}

func readSegment(path string, start, offset, maxBytes int64) (Piece, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return Piece{}, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return Piece{}, err
	}
	data := make([]byte, min(max(start+size-offset, 0), maxBytes))
	read, err := file.ReadAt(data, offset-start)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return Piece{Data: data[:read], Offset: offset, Size: start + size}, err
}

// Size is 0 for an output that does not exist. The output must not be rotated meanwhile.
func Size(path string) int64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	newest, _, _ := newestSegment(path)
	return newest + stat.Size
}

// Tail returns the last maxBytes of an output that is not being written.
func Tail(path string, maxBytes int64) (Piece, error) {
	tail, err := Read(path, max(Size(path)-maxBytes, 0), maxBytes)
	for next := tail; err == nil && len(next.Data) > 0 && tail.Offset+int64(len(tail.Data)) < tail.Size; {
		next, err = Read(path, tail.Offset+int64(len(tail.Data)), maxBytes)
		tail.Data = append(tail.Data, next.Data...)
	}
	return tail, err
}

func segmentPath(path string, start int64) string {
	return fmt.Sprintf("%s%s/%016d", path, SegmentsSuffix, start)
}

func newestSegment(path string) (start int64, rotated bool, err error) {
	target, err := os.Readlink(path)
	if errors.Is(err, unix.EINVAL) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	start, err = strconv.ParseInt(filepath.Base(target), 10, 64)
	return start, true, err
}

// listSegments gives their starts in order, up to the newest.
func listSegments(path string, newest int64) (starts []int64) {
	entries, _ := os.ReadDir(path + SegmentsSuffix)
	for _, entry := range entries {
		if start, err := strconv.ParseInt(entry.Name(), 10, 64); err == nil && start <= newest {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts
}
