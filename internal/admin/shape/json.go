package shape

// JSON measures text, and fails if it is too deep, too wide or has more than maxValues.
// It leaves bad syntax to the decoder, which stops where that starts.
func JSON(text []byte, maxValues int) (Size, error) {
	var (
		widths [maxJSONDepth + 1]int // of the objects and arrays that are open
		depth  int
		quoted bool
	)
	size := Size{Bytes: len(text)}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{', c == '[':
			if depth == maxJSONDepth {
				return size, errDeep(maxJSONDepth)
			}
			depth++
			widths[depth] = 1
			size.Values++
		case c == '}', c == ']':
			depth = max(depth-1, 0)
		case c == ',':
			widths[depth]++
			size.Values++
		}
		switch {
		case widths[depth] > MaxWidth:
			return size, errWide
		case size.Values > maxValues:
			return size, errMany(maxValues)
		}
	}
	return size, nil
}
