package simd

import "github.com/violin/violin/internal/backend/cpu/x86"

// Held loads a Slot or a Number once for all its uses, each of which might otherwise read memory.
func (b *Block) Held(v Value) Value { return b.apply(x86.Load, v) }
