package train

import "slices"

// positions returns the numbers from 0 to count-1.
func positions(count int) []int { return marked(slices.Repeat([]bool{true}, count)) }

// marked returns the positions of the marks that are set.
func marked(marks []bool) []int {
	found := make([]int, 0, len(marks))
	for i, mark := range marks {
		if mark {
			found = append(found, i)
		}
	}
	return found
}

// elements returns the size of a shape.
func elements(shape []int) int {
	size := 1
	for _, length := range shape {
		size *= length
	}
	return size
}
