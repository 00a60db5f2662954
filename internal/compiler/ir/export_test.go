package ir

import (
	"reflect"
	"unsafe"
)

// WithoutEachRule calls test once for each rule in the entry of op, with that rule
// blanked. It finds them by reflection, so that none can be overlooked.
func WithoutEachRule(op Op, test func(rule string)) {
	var visit func(entry reflect.Value)
	visit = func(entry reflect.Value) {
		for field, value := range entry.Fields() {
			switch {
			case value.Kind() == reflect.Struct:
				visit(value)
			case value.Kind() == reflect.Func && !value.IsNil():
				whole := table[op]
				reflect.NewAt(field.Type, unsafe.Pointer(value.UnsafeAddr())).Elem().SetZero()
				test(field.Name)
				table[op] = whole
			}
		}
	}
	visit(reflect.ValueOf(&table[op]).Elem())
}
