// Package output keeps a task's output on disk, under a cap. It may have one writer and any number of readers.
//
// The output starts as one file. Once that is full, the path becomes a symbolic link to the newest of a few segments
// in a directory beside it. Each is named after the offset of its first byte, so offsets stay what they were.
package output
