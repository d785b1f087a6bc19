package textutil

// Nearest returns the first of the known words that is nearest to word, or "" if none is
// within two slips of it.
func Nearest(word string, known []string) (nearest string) {
	least := 3
	for _, candidate := range known {
		if d := distance(word, candidate); d < least {
			nearest, least = candidate, d
		}
	}
	return nearest
}

// distance returns how many bytes must be added, removed or replaced to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1) // from a[:i] to each prefix of b
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
