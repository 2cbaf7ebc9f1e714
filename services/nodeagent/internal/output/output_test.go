//go:build linux

package output

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// bytesAt is output in which each byte shows its offset.
func bytesAt(offset int64, count int) []byte {
	data := make([]byte, count)
	for i := range data {
		data[i] = byte((offset + int64(i)) % 251)
	}
	return data
}

func TestTheNewestOutputIsKeptAtItsOffsets(t *testing.T) {
	const capBytes = 400
	path := filepath.Join(t.TempDir(), "a", "1.log")
	rapid.Check(t, func(t *rapid.T) {
		_ = Remove(path)
		require.NoError(t, Create(path))
		var size int64
		for _, count := range rapid.SliceOfN(rapid.IntRange(0, 450), 1, 6).Draw(t, "writes") {
			rest, err := Append(path, bytesAt(size, count), capBytes)
			require.NoError(t, err)
			require.Empty(t, rest)
			size += int64(count)
		}
		require.Equal(t, size, Size(path))
		require.ErrorIs(t, Create(path), fs.ErrExist)

		kept, err := Tail(path, 2*capBytes)
		require.NoError(t, err)
		require.Equal(t, Piece{Data: bytesAt(kept.Offset, int(size-kept.Offset)), Offset: kept.Offset, Size: size}, kept)
		require.LessOrEqual(t, len(kept.Data), capBytes)
		require.True(t, kept.Offset == 0 || size > capBytes && len(kept.Data) > capBytes*3/4)

		offset := rapid.Int64Range(0, size+1).Draw(t, "offset")
		piece, err := Read(path, offset, 30)
		require.NoError(t, err)
		require.Equal(t, Piece{Data: bytesAt(piece.Offset, len(piece.Data)), Offset: max(offset, kept.Offset), Size: size}, piece)
		require.Equal(t, offset < size, len(piece.Data) > 0)
	})
}

func TestAReaderThatRacesTheWriterGetsOnlyTrueBytes(t *testing.T) {
	const size = 100_000
	path := filepath.Join(t.TempDir(), "1.log")
	require.NoError(t, Create(path))
	written := make(chan error, 1)
	go func() {
		_, err := Append(path, bytesAt(0, size), 400)
		written <- err
	}()
	for offset := int64(0); offset < size; {
		piece, err := Read(path, offset, 64)
		require.NoError(t, err)
		require.GreaterOrEqual(t, piece.Offset, offset)
		require.Equal(t, bytesAt(piece.Offset, len(piece.Data)), piece.Data)
		offset = piece.Offset + int64(len(piece.Data))
	}
	require.NoError(t, <-written)
}

func TestARotationThatWasCutShortIsFinished(t *testing.T) {
	path := filepath.Join(t.TempDir(), "1.log")
	require.NoError(t, os.WriteFile(path, []byte("full"), 0o600))
	require.NoError(t, Create(segmentPath(path, 4)))
	require.NoError(t, os.Link(path, segmentPath(path, 0)))
	require.NoError(t, os.Symlink("nowhere", path+SegmentsSuffix+"/link"))
	require.NoError(t, Note(path, "x", 16))
	all, err := Tail(path, 100)
	require.NoError(t, err)
	assert.Equal(t, "full\nberth: x\n", string(all.Data))

	require.NoError(t, Remove(path))
	assert.NoDirExists(t, path+SegmentsSuffix)
	_, err = Read(path, 0, 1)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
