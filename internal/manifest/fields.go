package manifest

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// fields are those of a struct, by the names that encoding/json gives them.
type fields struct {
	names  []string
	byName map[string]reflect.StructField
}

var fieldCache sync.Map

func fieldsOf(t reflect.Type) *fields {
	cached, _ := fieldCache.Load(t)
	if known, ok := cached.(*fields); ok {
		return known
	}
	all := &fields{byName: map[string]reflect.StructField{}}
	all.collect(t, nil)
	fieldCache.Store(t, all)
	return all
}

func (f *fields) collect(t reflect.Type, outer []int) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		field.Index = slices.Concat(outer, field.Index)
		settable := field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct
		switch inner := pointee(field.Type); {
		case name == "-" || !settable:
		case field.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			f.collect(inner, field.Index)
		default:
			name = cmp.Or(name, field.Name)
			rival, taken := f.byName[name]
			if !taken {
				f.names = append(f.names, name)
			}
			if !taken || len(field.Index) < len(rival.Index) {
				f.byName[name] = field
			}
		}
	}
}

// parentOf returns the field whose own struct has a field of this name, as resources has gpus.
func (f *fields) parentOf(name string) string {
	for _, parent := range f.names {
		if inner := pointee(f.byName[parent].Type); inner.Kind() == reflect.Struct && slices.Contains(fieldsOf(inner).names, name) {
			return parent
		}
	}
	return ""
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// allocate follows pointers to the value, and makes what is missing on the way.
func allocate(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	return v
}
