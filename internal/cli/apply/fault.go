package apply

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
)

// maxShown is how many faults an error lists.
const maxShown = 50

// Faults is the error for what is wrong with the files, or keeps them from being applied.
type Faults struct {
	// Code classifies the first.
	Code  codes.Code
	shown []string
	count int
}

func (f *Faults) addf(code codes.Code, format string, args ...any) {
	if f.count++; f.count == 1 {
		f.Code = code
	}
	if len(f.shown) < maxShown {
		f.shown = append(f.shown, fmt.Sprintf(format, args...))
	}
}

func (f *Faults) err() error {
	if f.count == 0 {
		return nil
	}
	return f
}

func (f *Faults) Error() string {
	if f.count == 1 {
		return f.shown[0]
	}
	text := fmt.Sprintf("%d faults:\n  %s", f.count, strings.Join(f.shown, "\n  "))
	if more := f.count - len(f.shown); more > 0 {
		text += fmt.Sprintf("\n  and %d more", more)
	}
	return text
}
