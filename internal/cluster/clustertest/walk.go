package clustertest

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/berth-scheduler/berth/internal/cluster"
)

var clusterPackage = reflect.TypeFor[cluster.State]().PkgPath()

type pointer struct {
	to reflect.Type
	at unsafe.Pointer
}

// walk visits two states side by side. Its methods return where and how they differ, or "".
type walk struct {
	states [2]*cluster.State
	// twins pairs the pointers of each side with the other's.
	twins  [2]map[pointer]pointer
	filled Coverage
}

func newWalk(a, b *cluster.State) *walk {
	return &walk{states: [2]*cluster.State{a, b}, twins: [2]map[pointer]pointer{{}, {}}}
}

func (w *walk) compareStates() string {
	if difference := w.compare(reflect.ValueOf(w.states[0]), reflect.ValueOf(w.states[1])); difference != "" {
		return "State" + difference
	}
	return ""
}

func (w *walk) compare(a, b reflect.Value) string {
	switch a.Kind() {
	case reflect.Pointer:
		return w.comparePointers(a, b)
	case reflect.Struct:
		return w.compareStructs(addressable(a), addressable(b))
	case reflect.Slice, reflect.Array:
		return w.compareLists(a, b)
	case reflect.Map:
		return w.compareMaps(a, b)
	case reflect.Interface:
		if a.IsNil() || b.IsNil() || a.Elem().Type() != b.Elem().Type() {
			return differ(a.IsNil() && b.IsNil(), a.Elem().Kind(), b.Elem().Kind())
		}
		return w.compare(a.Elem(), b.Elem())
	}
	return differ(a.Equal(b), a, b)
}

func differ(same bool, a, b any) string {
	if same {
		return ""
	}
	return fmt.Sprintf(": %v against %v", a, b)
}

func (w *walk) comparePointers(a, b reflect.Value) string {
	if a.IsNil() || b.IsNil() {
		return differ(a.IsNil() == b.IsNil(), a.UnsafePointer(), b.UnsafePointer())
	}
	if entries := entriesOf(a); entries.IsValid() {
		return w.compareLists(entries, entriesOf(b))
	}
	if difference, first := w.pair(a, b); !first {
		return difference
	}
	return w.compare(a.Elem(), b.Elem())
}

// pair reports whether the two have yet to be compared.
func (w *walk) pair(a, b reflect.Value) (difference string, first bool) {
	if a.Type().Elem().PkgPath() != clusterPackage {
		return "", true // the model's types never change, so it does not matter who shares them
	}
	left, right := pointer{a.Type(), a.UnsafePointer()}, pointer{b.Type(), b.UnsafePointer()}
	twin, seenLeft := w.twins[0][left]
	if _, seenRight := w.twins[1][right]; !seenLeft && !seenRight {
		w.twins[0][left], w.twins[1][right] = right, left
		return "", true
	}
	if twin != right {
		return ": shared in one state and not in the other", false
	}
	return "", false
}

// entriesOf lists what a B-tree holds, since its layout depends on the order of insertion. It is invalid for any other pointer.
func entriesOf(tree reflect.Value) reflect.Value {
	if !strings.HasSuffix(tree.Type().Elem().PkgPath(), "/btree") {
		return reflect.Value{}
	}
	if items := tree.MethodByName("Items"); items.IsValid() {
		return items.Call(nil)[0]
	}
	both := tree.MethodByName("KeyValues").Call(nil)
	return reflect.ValueOf([]any{both[0].Interface(), both[1].Interface()})
}

func (w *walk) compareStructs(a, b reflect.Value) string {
	if at, isTime := reflect.TypeAssert[*time.Time](a.Addr()); isTime {
		other, _ := reflect.TypeAssert[*time.Time](b.Addr())
		return differ(at.Equal(*other), at, other)
	}
	if entries := entriesOf(a.Addr()); entries.IsValid() {
		return w.compareLists(entries, entriesOf(b.Addr()))
	}
	for i, name := range fieldNames(a.Type()) {
		left, right := opened(a.Field(i)), opened(b.Field(i))
		if exception := exceptions[name]; exception != nil {
			left, right = exception(w.states[0], a, left), exception(w.states[1], b, right)
		}
		if w.filled != nil && !w.filled[name] && !left.IsZero() && (left.Kind() != reflect.Map && left.Kind() != reflect.Slice || left.Len() > 0) {
			w.filled[name] = true
		}
		// Others may point to a struct that is inside this one.
		if left.Kind() == reflect.Struct && left.CanAddr() && right.CanAddr() && pointedInto[left.Type()] {
			left, right = left.Addr(), right.Addr()
		}
		if difference := w.compare(left, right); difference != "" {
			return "." + a.Type().Field(i).Name + difference
		}
	}
	return ""
}

var pointedInto = map[reflect.Type]bool{reflect.TypeFor[cluster.Limit](): true, reflect.TypeFor[cluster.IndexSet](): true}

func (w *walk) compareLists(a, b reflect.Value) string {
	if a.Len() != b.Len() {
		return fmt.Sprintf(": %d elements against %d", a.Len(), b.Len())
	}
	for i := range a.Len() {
		if difference := w.compare(a.Index(i), b.Index(i)); difference != "" {
			return fmt.Sprintf("[%d]%s", i, difference)
		}
	}
	return ""
}

func (w *walk) compareMaps(a, b reflect.Value) string {
	if a.Len() != b.Len() {
		return fmt.Sprintf(": %d entries against %d", a.Len(), b.Len())
	}
	for key, value := range a.Seq2() {
		other := b.MapIndex(key)
		if !other.IsValid() {
			other = w.lookUpByTwin(b, key, value)
		}
		if !other.IsValid() {
			return fmt.Sprintf("[%v]: in one state only", key)
		}
		if difference := w.compare(value, other); difference != "" {
			return fmt.Sprintf("[%v]%s", key, difference)
		}
	}
	return ""
}

// lookUpByTwin is for an index whose keys hold pointers. Its values must have been met before, in the list that it indexes.
func (w *walk) lookUpByTwin(index, key, value reflect.Value) reflect.Value {
	if value.Kind() == reflect.Pointer {
		twin := w.twins[0][pointer{value.Type(), value.UnsafePointer()}]
		for otherKey, other := range index.Seq2() {
			if other.UnsafePointer() == twin.at && w.compare(key, otherKey) == "" {
				return other
			}
		}
	}
	return reflect.Value{}
}

// opened lifts the ban on using a private field.
func opened(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	held := reflect.New(v.Type()).Elem()
	held.Set(v)
	return held
}

var namesByType sync.Map

// fieldNames gives each as Type.field.
func fieldNames(t reflect.Type) []string {
	if known, ok := namesByType.Load(t); ok {
		names, _ := known.([]string)
		return names
	}
	var names []string
	for field := range t.Fields() {
		names = append(names, t.Name()+"."+field.Name)
	}
	namesByType.Store(t, names)
	return names
}
