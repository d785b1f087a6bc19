package model

import (
	"slices"
	"strconv"
	"testing"
)

func TestASurveyThatOverflowsStaysOverflowed(t *testing.T) {
	s := new(Survey)
	if !s.Add("b") || !s.Add("a") || s.Add("a") || !slices.Equal(s.GetLabels(), []string{"a", "b"}) || !s.Remove("a") || s.Remove("a") {
		t.Fatalf("got %v", s)
	}
	for i := range MaxExceptions - 1 {
		s.Add(strconv.Itoa(i))
	}
	if s.Over() {
		t.Fatal("a survey that is just full is over")
	}
	// It no longer knows which names are exceptions, so no removal can make it usable.
	if !s.Add("more") || s.Remove("b") || s.Add("c") || !s.GetOverflowed() || !s.Over() {
		t.Errorf("got %v", s)
	}
}
